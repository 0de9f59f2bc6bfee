# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
# cython: cdivision=True, binding=False
"""The path of every call: view the arrays, check, build a loop nest, and run without the GIL."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_INCREF
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t
from libc.string cimport memcmp, memset

cimport capi
from capi cimport pn_axes, pn_dtype, pn_loops, pn_nest, pn_order, pn_view

import collections
import contextlib
import ctypes
import importlib
import math
import numbers
import sys

import numpy

cnp.import_array()

# What every call shares. Each file uses only those above it.
include "checks.pxi"
include "dtypes.pxi"
include "view.pxi"
include "tensor_factory.pxi"
include "tensors.pxi"
include "libraries.pxi"
include "backend.pxi"
include "operands.pxi"

# One file for each family of calls.
include "runtime.pxi"
include "norms.pxi"
include "gradients.pxi"
include "modules.pxi"
include "statistics.pxi"
include "tally.pxi"
include "order.pxi"
include "yolo_shared.pxi"
include "preprocess.pxi"
include "region.pxi"
include "nms.pxi"
include "detect.pxi"

// As much of DLPack's C exchange API, major version 1, as reading a tensor needs.
// The layouts are those of https://dmlc.github.io/dlpack/latest/c_api.html.
#pragma once

#include <stdint.h>

enum { PN_DLPACK_CPU = 1 };
enum { PN_DLPACK_INT, PN_DLPACK_UINT, PN_DLPACK_FLOAT, PN_DLPACK_BFLOAT = 4, PN_DLPACK_BOOL = 6 };

typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; // strides are in elements
    uint64_t byte_offset;
} pn_dlpack_tensor;

typedef struct {
    uint32_t major, minor;
    void *older_api, *allocate, *export_owned, *import_owned;
    // Describes a Python object without taking it over. Not 0, with a Python exception, on failure.
    int (*describe)(void *object, pn_dlpack_tensor *tensor);
} pn_dlpack_api;

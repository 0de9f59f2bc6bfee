# Element types: which are accepted, and what the kernels call them.

cdef struct Type:
    pn_dtype code
    bint is_swapped  # its bytes are in the other order
    bint is_long  # a long double, which the kernels take as a copy in float64


cdef inline bint numpy_has(pn_dtype code) noexcept:
    """The others come from ml_dtypes."""
    return capi.pn_traits(code).dlpack_code in (
        capi.PN_DLPACK_FLOAT, capi.PN_DLPACK_INT, capi.PN_DLPACK_UINT, capi.PN_DLPACK_BOOL
    )


# Both are indexed by pn_dtype.
cdef tuple TYPE_NAMES = tuple(
    [capi.pn_traits(<pn_dtype><int>i).name.decode() for i in range(capi.PN_DTYPE_COUNT)]
)
cdef tuple NUMPY_DTYPES = tuple(
    [numpy.dtype(each) if numpy_has(i) else None for i, each in enumerate(TYPE_NAMES)]
)
cdef dict CODES_BY_NAME = {name: i for i, name in enumerate(TYPE_NAMES) if numpy_has(i)}


cdef inline Type plain(pn_dtype code) noexcept:
    return Type(code, False, False)


cdef inline bint is_plain(Type kind) noexcept:
    return not (kind.is_swapped or kind.is_long)


cdef inline int itemsize_of(Type kind) noexcept:
    return sizeof(long double) if kind.is_long else capi.pn_size(kind.code)


cdef int refuse_dtype(dtype, str name) except -1:
    if name == "where":
        raise TypeError(f"where has dtype {dtype}; bool or uint8 is needed")
    raise TypeError(f"{name} has dtype {dtype}; a float, integer or bool dtype is needed")


cdef Type type_of(cnp.dtype dtype, str name) except *:
    cdef int code = -1, bits = 8 * dtype.itemsize
    cdef bint is_long = dtype.type_num == cnp.NPY_LONGDOUBLE
    if cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        text = (<object>dtype).type.__name__
        if text in TYPE_NAMES:
            code = TYPE_NAMES.index(text)
    elif dtype.kind == b"f":
        code = capi.pn_find_dtype(capi.PN_DLPACK_FLOAT, 64 if is_long else bits)
    elif dtype.kind == b"i":
        code = capi.pn_find_dtype(capi.PN_DLPACK_INT, bits)
    elif dtype.kind == b"u":
        code = capi.pn_find_dtype(capi.PN_DLPACK_UINT, bits)
    elif dtype.kind == b"b":
        code = capi.PN_BOOL
    if code < 0:
        refuse_dtype(dtype, name)
    return Type(<pn_dtype>code, not cnp.PyArray_ISNBO(dtype.byteorder), is_long)


cdef Type type_of_torch(dtype, str name) except *:
    text = str(dtype).removeprefix("torch.")
    if text not in TYPE_NAMES:
        refuse_dtype(text, name)
    return plain(<pn_dtype><int>TYPE_NAMES.index(text))


cdef Type checked_dtype(dtype) except *:
    """A `dtype=` argument, as NumPy or torch spell it."""
    if type(dtype) is str and dtype in CODES_BY_NAME:  # NumPy is slow to parse a name
        return plain(CODES_BY_NAME[dtype])
    try:
        parsed = None if type(dtype).__module__ == "torch" else numpy.dtype(dtype)
    except (TypeError, ValueError):
        raise TypeError(f"dtype must be a float or integer dtype, not {dtype!r}") from None
    return type_of_torch(dtype, "dtype") if parsed is None else type_of(parsed, "dtype")


cdef str type_name(Type kind):
    return numpy.dtype(numpy.longdouble).name if kind.is_long else TYPE_NAMES[<int>kind.code]


cdef cnp.dtype numpy_dtype(Type kind):
    if kind.is_long:
        dtype = numpy.dtype(numpy.longdouble)
    elif numpy_has(kind.code):
        dtype = NUMPY_DTYPES[<int>kind.code]
    else:
        name = type_name(kind)
        try:
            ml_dtypes = importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError(
                f"dtype is {name}, which NumPy lacks: install ml_dtypes, or pass x as a tensor"
            ) from None
        dtype = numpy.dtype(getattr(ml_dtypes, name))
    return dtype.newbyteorder() if kind.is_swapped else dtype


def dtype_named(str name):
    return numpy_dtype(plain(<pn_dtype><int>TYPE_NAMES.index(name)))


cdef cnp.dtype storage_dtype(Type kind):
    """The same, but a type that NumPy lacks is its bits, which need no ml_dtypes."""
    if not numpy_has(kind.code):
        kind.code = <pn_dtype>capi.pn_find_dtype(capi.PN_DLPACK_UINT, 8 * capi.pn_size(kind.code))
    return numpy_dtype(kind)


cdef Type floating(Type kind) noexcept:
    """The type of a normalised value: floats keep theirs, and integers get one that holds them."""
    if capi.pn_is_float(kind.code):
        return Type(kind.code, False, kind.is_long)
    return plain(capi.PN_F32 if capi.pn_size(kind.code) <= 2 else capi.PN_F64)

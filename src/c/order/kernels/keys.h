// Elements are ordered as keys: signed integers of the element's width that compare as the
// elements do. So one sort for each width serves every dtype. -0 comes before +0, and every NaN
// after infinity. An element that a mask leaves out gets the greatest key.
#pragma once

#include <string.h>

#include "core/dtype.h"
#include "platform/dispatch.h"

// key = (the element's bits, xor `flip` if its sign bit is set) + bias, wrapping.
typedef struct {
    pn_dtype dtype;
    int size;
    bool is_swapped;
    uint64_t flip, bias;
    int64_t last_number; // the greatest key that is not NaN
} pn_key_format;

PN_INLINE int64_t pn_greatest_key(int size) { return INT64_MAX >> (64 - 8 * size); }

PN_INLINE pn_key_format pn_format_of(pn_dtype dtype, bool is_swapped) {
    int size = pn_size(dtype);
    uint64_t greatest = (uint64_t)pn_greatest_key(size);
    pn_key_format format = {dtype, size, is_swapped && size > 1, 0, 0, (int64_t)greatest};
    if (pn_is_float(dtype)) {
        // The bias moves -infinity to the least key. That wraps negative NaNs round to the top.
        uint64_t nans_of_a_sign = greatest - pn_neutral_extreme(dtype, false);
        format.flip = greatest, format.bias = -nans_of_a_sign;
        format.last_number = (int64_t)(greatest - 2 * nans_of_a_sign);
    } else if (!pn_is_signed_int(dtype)) {
        format.bias = greatest + 1;
    }
    return format;
}

PN_INLINE int64_t pn_key_at(const void *keys, int64_t at, int size) {
    return size == 1   ? ((const int8_t *)keys)[at]
           : size == 2 ? ((const int16_t *)keys)[at]
           : size == 4 ? ((const int32_t *)keys)[at]
                       : ((const int64_t *)keys)[at];
}

PN_INLINE void pn_set_key(void *keys, int64_t at, int64_t key, int size) {
    if (size == 1) ((int8_t *)keys)[at] = (int8_t)key;
    if (size == 2) ((int16_t *)keys)[at] = (int16_t)key;
    if (size == 4) ((int32_t *)keys)[at] = (int32_t)key;
    if (size == 8) ((int64_t *)keys)[at] = key;
}

// Calls an inline function with `size` as a constant, after its other arguments.
#define PN_BY_SIZE(size, function, ...)                                                            \
    ((size) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (size) == 4 ? function(__VA_ARGS__, 4)                                                      \
                   : function(__VA_ARGS__, 8))

// Rows of dense elements in scratch memory. Kernels may read a row up to a multiple of 64 bytes.
typedef struct {
    char *start;
    int64_t rows, width;
    int64_t pitch; // bytes from row to row
} pn_sheet;

// Fills a sheet with elements of `size` bytes, which lie at any strides.
typedef void pn_gather_kernel(const pn_sheet *to, const char *from, int64_t row_step,
                              int64_t column_step, int size);
PN_DECLARE_WIDE_KERNEL(pn_gather_kernel, pn_gather);

// Fills a sheet with the keys of dense rows, which may be its own. Unless `ahead` is 0, it
// prefetches that many bytes past what it reads.
typedef void pn_make_keys_kernel(const pn_sheet *keys, const char *from, int64_t row_step,
                                 int64_t ahead, const pn_key_format *format);
PN_DECLARE_WIDE_KERNEL(pn_make_keys_kernel, pn_make_keys);

// Applies dense rows of a mask. Unless it is NULL, `selected` counts what stays in each column.
typedef void pn_mask_keys_kernel(const pn_sheet *keys, const uint8_t *mask, int64_t row_step,
                                 int32_t *selected, int size);
PN_DECLARE_WIDE_KERNEL(pn_mask_keys_kernel, pn_mask_keys);

// Turn a sheet of keys back into elements in the machine's byte order, or into float64. Their rows
// follow each other without a gap.
typedef void pn_read_keys_kernel(void *to, const pn_sheet *keys, const pn_key_format *format);
PN_DECLARE_WIDE_KERNEL(pn_read_keys_kernel, pn_elements_of_keys);
PN_DECLARE_WIDE_KERNEL(pn_read_keys_kernel, pn_values_of_keys);

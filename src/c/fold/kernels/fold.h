// Kernels that fold a tile: either each row to one value, or down the columns to one row.
#pragma once

#include "core/dtypes.h"
#include "platform/dispatch.h"

// Rows of contiguous elements. A kernel has an *output* for each column if `across`, and otherwise
// for each row.
typedef struct {
    const char *x;
    const uint8_t *mask; // contiguous along a row too; may be NULL
    int64_t rows, width;
    int64_t x_stride, mask_stride; // bytes from row to row
    pn_dtype dtype;
    bool across, skipna;
    bool swapped;       // each element's bytes are in reverse order
    int band;           // across rows, how many are read side by side: a power of two
    bool spreads_bands; // see pn_band_of
    // Along rows, this many channels may alternate, each with its own result; otherwise it is 0.
    // Only for what pn_takes_pixels allows, without a mask, skipna or swapped bytes.
    int channels;
    // Across rows that come from memory, how far from x the next tile starts; otherwise 0.
    int64_t next_tile;
} pn_tile;

// Whether the kernels take a swapped tile. The sums do for the dtypes that files commonly hold.
PN_INLINE bool pn_kernels_can_swap(pn_dtype dtype, bool compares) {
    return compares || dtype == PN_F32 || dtype == PN_F64 || pn_is_small_int(dtype);
}

PN_INLINE bool pn_takes_pixels(int64_t channels, pn_dtype dtype, bool compares, bool squares) {
    bool is_exact = (pn_is_small_int(dtype) && dtype != PN_BOOL) || (compares && dtype == PN_F32);
    return is_exact && (channels == 3 || (channels == 4 && !squares));
}

enum { PN_SPREAD_BAND = 8 };

// The rows that a kernel reads side by side after it has done some others, as a tile. Hardware
// follows only one stream of reads in a page. So a band that is *spread* takes a row from each of
// as many equal parts of the tile, and the next band continues every one of those streams.
PN_INLINE pn_tile pn_band_of(const pn_tile *t, int64_t done) {
    int shift = __builtin_ctz((unsigned)t->band);
    pn_tile band = *t;
    band.rows = pn_min(t->band, t->rows - done);
    bool is_spread = t->spreads_bands && band.rows == t->band;
    int64_t first = is_spread ? done >> shift : done, apart = is_spread ? t->rows >> shift : 1;
    band.x += first * t->x_stride, band.x_stride *= apart;
    if (t->mask) band.mask += first * t->mask_stride, band.mask_stride *= apart;
    if (t->next_tile)
        band.next_tile = done + band.rows == t->rows ? t->next_tile - first * t->x_stride
                                                     : (is_spread ? 1 : t->band) * t->x_stride;
    return band;
}

// A strip is a short piece of each of a band's rows. Whatever reads `bytes` of one at `start` asks
// for the same of the next band.
PN_INLINE void pn_prefetch_strip(const pn_tile *band, int64_t start, int bytes) {
    if (!band->next_tile) return;
    uintptr_t p = (uintptr_t)band->x + start + band->next_tile;
#pragma GCC unroll 2
    for (int64_t row = 0; row < band->rows; row++, p += band->x_stride)
        for (int line = 0; line < bytes; line += 64) __builtin_prefetch((char *)(p + line), 0, 2);
}

// A long row is read as four streams side by side, which memory serves a quarter faster than one.
// This gives the bytes of each, or 0: an odd number of cache lines, so that they share no set.
PN_INLINE int64_t pn_stream_bytes(int64_t row_bytes) {
    return row_bytes < 16000 ? 0 : ((row_bytes / 256 - 1) | 1) * 64;
}

enum { PN_NARROW_ROW_BYTES = 1024 };

// A row of floats is *narrow* if adding up its lanes would be much of its cost. Four such rows
// share that step, and so their terms are added in another order than those of wider rows.
PN_INLINE bool pn_is_narrow(int64_t width, pn_dtype precision) {
    return width * pn_size(precision) <= PN_NARROW_ROW_BYTES;
}

// Kernels read and write whole vectors, so arrays of outputs have room for this many more.
enum { PN_OUTPUT_PADDING = 64 };

// For each output, the sums of d = (x - pivot) * scale and of its square.
typedef struct {
    double *sum;
    double *squares; // NULL if not wanted
    double *count;   // of selected elements. NULL promises no mask, no skipna and a scale of 1
    // In the kernel's precision. minus_pivot is -pivot * scale, and is read only with squares;
    // scale is read only with count.
    const void *minus_pivot, *scale;
    // Without squares, 64-bit integers give their upper bits' sum in `sum`, and the rest here.
    double *lower_sum;
    void *scratch;   // across rows, PN_SCRATCH_PER_COLUMN bytes a column
    bool is_pivoted; // false promises that every pivot is 0
} pn_sums;

enum { PN_SCRATCH_PER_COLUMN = 24 };

// Past these, integer sums could wrap and float sums could pass their error bounds.
enum {
    PN_MAX_INTEGER_WIDTH = 65536,
    PN_MAX_F32_WIDTH = 32768,
    PN_MAX_F64_WIDTH = 8192,
    PN_MAX_INTEGER_ROWS = 240, // across
    PN_MAX_FLOAT_ROWS = 960,
};

// For all but 8- and 16-bit integers.
PN_INLINE pn_dtype pn_sum_precision(pn_dtype dtype) {
    return pn_is_float(dtype) && pn_size(dtype) <= 4 ? PN_F32 : PN_F64;
}

typedef void pn_sum_kernel(const pn_tile *tile, const pn_sums *sums);
PN_DECLARE_KERNEL(pn_sum_kernel, pn_sum_along_f32);
PN_DECLARE_KERNEL(pn_sum_kernel, pn_sum_along_f64);
PN_DECLARE_WIDE_KERNEL(pn_sum_kernel, pn_sum_across_f32);
PN_DECLARE_WIDE_KERNEL(pn_sum_kernel, pn_sum_across_f64);

// The sums across one band of rows of floats, divided by `divisor`, in the tile's dtype: the bits
// that pn_sum_across leads to, without the way through float64. False if one is not finite.
typedef bool pn_few_rows_kernel(const pn_tile *tile, int divisor, char *results);
PN_DECLARE_WIDE_KERNEL(pn_few_rows_kernel, pn_sum_few_rows_f32);
PN_DECLARE_WIDE_KERNEL(pn_few_rows_kernel, pn_sum_few_rows_f64);

// Fills minus_pivot and scale, repeating each result's values `run` times.
typedef void pn_pivots_kernel(void *minus_pivots, void *scales, const double *pivot,
                              const double *scale, int64_t results, int64_t run);
PN_DECLARE_WIDE_KERNEL(pn_pivots_kernel, pn_write_pivots_f32);
PN_DECLARE_WIDE_KERNEL(pn_pivots_kernel, pn_write_pivots_f64);

// Exact, for 8- and 16-bit integers, with a pivot of 0 and a scale of 1.
PN_DECLARE_DOT_KERNEL(pn_sum_kernel, pn_sum_integers);

// One value of the tile's dtype for each output; pn_neutral_extreme where nothing is selected.
// `resume`, for tiles folded across, counts the values already there.
typedef void pn_extreme_kernel(const pn_tile *tile, bool greatest, bool resume, char *extremes);
PN_DECLARE_WIDE_KERNEL(pn_extreme_kernel, pn_find_extremes);

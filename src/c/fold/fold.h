// Folding a nest: what the reductions and the first pass of the norms share.
//
// The results are cut into *units*, each a run of neighbours that the kernels work on side by
// side. A unit's input is cut into *chunks*, which threads may fold apart, and a chunk into
// *blocks*, each one kernel call. Every cut depends on the shape alone, so the bits do not depend
// on the number of threads.
#pragma once

#include "core/nest.h"
#include "fold/kernels/totals.h"

typedef enum {
    PN_FOLD_NOTHING, // only walk the units
    PN_FOLD_MIN,
    PN_FOLD_MAX,
    PN_FOLD_SUM,
    PN_FOLD_SQUARES, // about zero: for RMS, and exact for 8- and 16-bit integers
    PN_FOLD_MOMENTS, // about a pivot near the mean
} pn_fold_kind;

typedef struct {
    const pn_nest *nest;
    const char *x;
    const uint8_t *mask;
    pn_dtype dtype;
    pn_fold_kind kind;
    bool skipna;
    bool in_f64;           // even float32 and the half types
    bool ignore_underflow; // of the squares, because eps will outweigh them
    bool revisited;        // each unit is read again at once, so it should fit the cache
} pn_fold_args;

typedef struct {
    pn_fold_args args;
    pn_dtype summed; // the dtype that the kernel sees: x's, or PN_F64
    bool counted;    // elements may be left out

    pn_nest kept;       // the kept loops outside `result_loop`
    pn_dim result_loop; // the kept loop that units cut up, `tile` results at a time
    int64_t tile, tiles, units;
    int64_t
        inner_results; // if `result_loop` joins two loops, the inner one's size, and otherwise 0

    pn_nest reduced; // the reduced loops outside `steps`
    pn_dim steps;    // the reduced loop that blocks cut up, `block` steps at a time
    int64_t block, chunks;
    bool is_one_block; // each unit is, so its sums are its totals

    // Along rows, a kernel row is one result's steps. Across them, it holds `run` neighbouring
    // elements of every result, `copies` times over. The copies are consecutive steps, or, if
    // steps_per_row is 1, a whole reduced loop inside `steps`.
    bool across;
    int64_t copies, run, steps_per_row;
    pn_dim element; // the strides within a kernel row
    bool stage_x, stage_mask;
    int group; // as in pn_tile
} pn_fold_plan;

enum {
    PN_STAGE_BYTES = 16 << 10,
    PN_PAGE_BYTES = 4096,
    PN_CACHE_BYTES = 8 << 20, // a larger input is taken to come from memory
};

void pn_plan_fold(pn_fold_plan *plan, const pn_fold_args *args);

typedef struct {
    pn_place at;
    int64_t results;
} pn_unit;

// Receives a folded unit. If it was split, several threads may each get a part of it: shares
// [begin, end) of plan->chunks.
typedef struct {
    void (*take)(void *context, const pn_unit *unit, const pn_totals *totals, int64_t begin,
                 int64_t end, void *scratch);
    void *context;
    int64_t scratch_bytes; // per thread
    int cost; // per byte of x, in reads; 0 if so small that one thread takes every unit whole
} pn_consumer;

pn_status pn_fold(const pn_fold_plan *plan, const pn_consumer *consumer);

// ---- Totals ----

PN_INLINE bool pn_is_extreme(pn_fold_kind kind) {
    return kind == PN_FOLD_MIN || kind == PN_FOLD_MAX;
}

// Whether the results have pivots and scales of their own.
PN_INLINE bool pn_is_framed(pn_fold_kind kind, pn_dtype dtype) {
    return kind >= PN_FOLD_SQUARES && !pn_is_small_int(dtype);
}

// Extremes as a tile to fold into others: whole vectors, which their buffers have room for.
PN_INLINE pn_tile pn_dense_row(const void *values, int64_t results, pn_dtype dtype) {
    return (pn_tile){.x = values,
                     .rows = 1,
                     .width = pn_round_up(results, 64 / pn_size(dtype)),
                     .dtype = dtype,
                     .across = true,
                     .group = 1};
}

pn_totals pn_carve_totals(uintptr_t *cursor, int64_t results);
void pn_reset_frames(pn_totals totals, int64_t results); // to a pivot of 0 and a scale of 1
// Minima and maxima are `counted` only if elements may be left out; then count is just 0 or not.
void pn_clear_totals(pn_totals totals, int64_t results, pn_fold_kind kind, pn_dtype dtype,
                     bool counted);
void pn_merge_totals(pn_totals into, pn_totals from, int64_t results, pn_fold_kind kind,
                     pn_dtype dtype, bool counted);

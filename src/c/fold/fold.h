// Folding a nest: what the reductions and the first pass of the norms share.
//
// The results are cut into *units*, each a run of neighbours that the kernels work on side by
// side. A unit's input is cut into *chunks*, which threads may fold apart, and a chunk into
// *blocks*, each one kernel call. Every cut depends on the shape alone, so the bits do not depend
// on the number of threads.
#pragma once

#include "core/nest.h"
#include "fold/totals.h"
#include "fold/tuning.h"
#include "pynorm.h"

typedef struct {
    const pn_nest *nest;
    const char *x;
    const uint8_t *mask;
    pn_dtype dtype;
    pn_fold_kind kind;
    bool swapped; // as in pn_tile
    bool skipna;
    bool in_f64;           // sum even float32 and the half types in float64
    bool ignore_underflow; // of the squares, because eps will outweigh them
    bool revisited;        // each unit is read again at once, so it should fit the cache
    int64_t first_index;   // as in pn_reduce_args
    int64_t result_group; // if not 0, units hold whole groups of this many results of the innermost
                          // loop
} pn_fold_args;

typedef struct {
    pn_fold_args args;
    pn_dtype summed; // the dtype that the kernel sees: x's, or PN_F64
    bool counted;    // elements may be left out, so each result needs a count of its own

    pn_nest kept;          // the kept loops outside `result_loop`
    pn_dim result_loop;    // the kept loop that units cut up, `tile` results at a time
    int64_t inner_results; // if that joins two loops, the inner one's size, and otherwise 0
    int64_t tile, tiles, units;

    pn_nest reduced; // the reduced loops outside `steps`
    pn_dim steps;    // the reduced loop that blocks cut up, `block` steps at a time
    int64_t block, chunks;
    bool is_one_block; // every unit is a single block, so that block's sums are its totals
    // Only `sum` changes from block to block: every result has the same count, and one double is
    // accurate enough. Threads that share a unit then exchange a third as much.
    bool has_bare_sums;
    bool stops_early; // one true or false element can settle a result

    // A block reaches the kernel as a tile of rows. Folded *along*, each row is one result's
    // steps. Folded *across*, each row is one step: `run` neighbouring elements of every result.
    // Where that would not fill the vectors, a row holds several `copies` of it. They are
    // consecutive steps or, if steps_per_row is 1, the turns of a reduced loop inside `steps`.
    bool across;
    int channels;     // along, a row may hold the steps of interleaved results, as in pn_tile
    bool reads_ahead; // across, x comes from memory, so the kernels prefetch
    int64_t copies, run, steps_per_row;
    int64_t copy_index_step;  // PN_INDEX from one copy to the next
    pn_dim element;           // from one element of a row to the next
    bool stage_x, stage_mask; // the kernel cannot read it in place, so each tile is copied first
    int band;                 // as in pn_tile, like the next
    bool spreads_bands;
} pn_fold_plan;

void pn_plan_fold(pn_fold_plan *plan, const pn_fold_args *args);

PN_INLINE int64_t pn_terms_per_result(const pn_fold_plan *p) {
    return pn_turns(&p->reduced) * p->steps.size * p->run * (p->copies / p->steps_per_row);
}

typedef struct {
    pn_offsets at;
    int64_t results;
} pn_fold_unit;

PN_INLINE pn_fold_unit pn_unit_at(const pn_fold_plan *p, int64_t index) {
    int64_t first = index % p->tiles * p->tile;
    pn_offsets at = pn_locate((pn_offsets){0}, &p->kept, index / p->tiles);
    return (pn_fold_unit){pn_advance(at, &p->result_loop, first),
                          pn_min(p->tile, p->result_loop.size - first)};
}

// Stands in for the unguarded sum kernel, and works off some of a backlog as it goes. If it returns
// false it has done neither.
typedef bool pn_sum_beside(void *backlog, const pn_tile *tile, const pn_sums *sums);

// Receives a folded unit. If it was split, several threads may each get a part of it: shares
// [begin, end) of plan->chunks.
typedef struct {
    void (*take)(void *context, const pn_fold_unit *unit, const pn_totals *totals, int64_t begin,
                 int64_t end, void *scratch);
    void *context;
    int64_t scratch_bytes; // per thread
    int cost; // per byte of x, in reads; 0 if so small that one thread takes every unit whole
    // With these, `take` may leave a backlog of work, at the start of its scratch. That is all
    // zeros at first.
    int64_t backlog_bytes;
    pn_sum_beside *sum_beside;
    void (*finish)(void *scratch); // does what is left after a thread's last unit
} pn_consumer;

// If this fails, the consumer has not been called.
pn_status pn_fold(const pn_fold_plan *plan, const pn_consumer *consumer);

// What the ways of adding to a tally share.
#pragma once

#include "fold/totals.h"
#include "stats/api.h"

// Results are worked on in runs of at most this many, whose totals stay in the L1 cache.
enum { PN_TALLY_RUN = 256 };

typedef struct {
    _Alignas(64) double words[PN_TOTALS_WORDS(PN_TALLY_RUN)];
} pn_run_memory;

static inline pn_totals pn_run_totals(pn_run_memory *memory) {
    return pn_carve_totals(&(uintptr_t){(uintptr_t)memory->words}, PN_TALLY_RUN);
}

// Adds totals of the tally's kind to a part of it, of at most PN_TALLY_RUN results. `part` has the
// old `count`, to which the caller will add `common`.
void pn_tally_absorb(pn_tally part, pn_totals totals, double common);

// Adds x one frame at a time, if it has so few that this beats folding them.
bool pn_try_frames(const pn_tally *tally, const pn_reduce_args *args);

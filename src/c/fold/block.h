// Folding one block: staging it if it is strided, one kernel call, and gathering its columns.
#pragma once

#include "fold/fold.h"

// One thread's means of folding.
typedef struct {
    const pn_fold_plan *plan;
    pn_sums sums;  // per result, of the last block
    pn_sums wide;  // per kernel column, where those outnumber the results
    double *spare; // between the two
    void *minus_pivot, *scale;
    bool is_scaled;        // some scale is not 1
    bool is_pivoted;       // some pivot is not 0
    bool frames_are_plain; // minus_pivot and scale hold 0 and 1 for a whole tile
    bool totals_are_clear;
    double filled_count; // what every result of sums.count holds, or 0
    void *scratch;
    char *staged_x, *unconverted;
    uint8_t *staged_mask;
} pn_folder;

typedef struct {
    pn_unit unit;  // placed at the block's first step
    int64_t steps; // a multiple of plan->steps_per_row, or fewer
} pn_block;

void pn_carve_folder(pn_folder *folder, const pn_fold_plan *plan, uintptr_t *cursor);

// Sets what the float kernels subtract and multiply by, per result.
void pn_set_frames(pn_folder *folder, const double *pivot, const double *scale, int64_t results);

// Fills folder->sums.
void pn_sum_block(pn_folder *folder, const pn_block *block);

// Folds the block into one value of x's dtype per result.
void pn_extreme_block(pn_folder *folder, const pn_block *block, char *extremes);

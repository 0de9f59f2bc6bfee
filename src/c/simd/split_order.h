// For the shuffle tables of avx2_sort.h and neon_sort.h: where lane i goes when the lanes whose bit
// is set in `chosen` move to the front, and the others follow, each kind in its old order.
#pragma once

#define CHOSEN_BEFORE(chosen, i) __builtin_popcount((chosen) & ((1 << (i)) - 1))
#define SPLIT_PLACE(chosen, i)                                                                     \
    ((chosen) >> (i) & 1 ? CHOSEN_BEFORE(chosen, i)                                                \
                         : __builtin_popcount(chosen) + (i) - CHOSEN_BEFORE(chosen, i))

#define FOUR_ENTRIES(ENTRY, i) ENTRY(i), ENTRY(i + 1), ENTRY(i + 2), ENTRY(i + 3)
#define SIXTEEN_ENTRIES(ENTRY, i)                                                                  \
    FOUR_ENTRIES(ENTRY, i), FOUR_ENTRIES(ENTRY, i + 4), FOUR_ENTRIES(ENTRY, i + 8),                \
        FOUR_ENTRIES(ENTRY, i + 12)

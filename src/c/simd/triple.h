// Three neighbouring vectors of three interleaved channels, such as RGB pixels.
#pragma once

#include "simd/simd.h"

typedef struct {
    vint at[3];
} vtriple;

// A mask of lanes `first`, first + 3, and so on.
PN_INLINE vint every_third_lane(int first, int bits) {
    int size = bits / 8;
    char mask[VECTOR_BYTES];
#pragma GCC unroll 64
    for (int i = 0; i < VECTOR_BYTES; i++) mask[i] = i / size % 3 == first ? -1 : 0;
    return vi_load(mask);
}

// Gives each channel a vector, in no particular order of pixels. The number of lanes is no multiple
// of 3, so the three vectors hold three different channels in each lane, and nothing need move.
PN_INLINE vtriple separate_channels(vtriple v, int bits) {
    int shift = VECTOR_BITS / bits % 3;
    vtriple channels;
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++)
        channels.at[c] =
            vi_select(every_third_lane(c, bits), v.at[0],
                      vi_select(every_third_lane((c + 3 - shift) % 3, bits), v.at[1], v.at[2]));
    return channels;
}

// Part of sort.h, in plain C: the definition of each word. Comparisons are signed.
#pragma once

// Each 16 bytes of the vector come from a place of their own: p, p + apart, and so on.
PN_INLINE vint vi_load_pieces(const char *p, int64_t apart) {
    vint v;
    for (int i = 0; i < VECTOR_BYTES / 16; i++) memcpy(v.u8 + 16 * i, p + i * apart, 16);
    return v;
}

// Within each 16 bytes, the first (`part` 0) or second half of a's lanes and of b's, alternating.
PN_INLINE vint vi_zip(vint a, vint b, int part, int bits) {
    vint v;
    int size = bits / 8;
    for (int at = 0; at < VECTOR_BYTES; at += size) {
        int lane = at % 16 / size, from = at / 16 * 16 + 8 * part + lane / 2 * size;
        memcpy(v.u8 + at, (lane % 2 ? b.u8 : a.u8) + from, (size_t)size);
    }
    return v;
}

// Adds 1 to each lane of `counts` where a > b. This word and the next two take lanes of 32 or 64
// bits.
PN_INLINE vint vi_count_greater(vint counts, vint a, vint b, int bits) {
    return vi_sub(counts, vi_greater(a, b, bits), bits);
}

// Stores the lanes of a mask side by side, and returns their size in bytes. It may overwrite a
// whole vector at p.
PN_INLINE int vi_store_chosen(char *p, vint v, vint mask) {
    int stored = 0;
    for (int at = 0; at < VECTOR_BYTES; at += 4) {
        memcpy(p + stored, v.u8 + at, 4);
        stored += mask.u8[at] & 4;
    }
    return stored;
}

// Stores the lanes above the pivot just before `end`, and the others at `start`. Returns the size
// of the others in bytes. It may overwrite a whole vector at each place, so the two must be a whole
// number of vectors apart.
PN_INLINE int vi_store_split(char *start, char *end, vint v, vint pivot, int bits) {
    vint is_above = vi_greater(v, pivot, bits);
    int size = bits / 8, stored = 0;
    for (int at = 0; at < VECTOR_BYTES; at += size) {
        memcpy(start + stored, v.u8 + at, (size_t)size);
        memcpy(end - (at - stored) - size, v.u8 + at, (size_t)size);
        stored += ~is_above.u8[at] & size;
    }
    return stored;
}

PN_INLINE vf64 vf64_sqrt(vf64 v) { EACH_REAL(vf64, sqrt(v.lane[i])); }

// A mask of the lanes below zero.
PN_INLINE vint vi_negative(vint v, int bits) { return vi_greater(vi_zero(), v, bits); }

// Lane i is p[i + rows[i] * width], for 64-bit `rows` and a constant power of two as the width.
PN_INLINE vf64 vf64_pick_rows(const double *p, vint rows, int width) {
    EACH_REAL(vf64, p[i + rows.u64[i] * width]);
}

// A load into a register. Left alone, GCC repeats a load in each instruction that uses it.
PN_INLINE vint vi_load_once(const void *p) { return vi_load(p); }

// p + step. On x86 it hides where p came from, or the compiler would keep an offset for each of
// many rows, for which it has no registers.
PN_INLINE char *step_pointer(char *p, int64_t step) { return p + step; }

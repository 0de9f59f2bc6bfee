// The arithmetic of one or two vectors, which every layout shares. tiles.h names the quantities.
#pragma once

#include "gradient/kernels/tiles.h"
#include "simd/activation.h"

// Constants that choose a specialisation.
typedef struct {
    pn_dtype dtype;
    bool is_activated;
    bool is_plain; // as in the tile; beside an activation that would gain little
} variant;

typedef struct {
    vreal scale, minus_pivot, factor, offset, rstd, minus_mean, minus_slope, weight, bias;
} terms;

// Two vectors are worked on together, so that their chains of steps overlap.
typedef struct {
    vreal at[2];
} vbatch;
typedef struct {
    vbatch n, g;
} pair;

// ---- The activations' derivatives ----

// s (1 + z (1 - s)), for the sigmoid s.
PN_INLINE vbatch silu_slopes(vbatch z, int n) {
    vbatch s = z, ones = {{v_set(1), v_set(1)}};
    times_sigmoids(ones.at, s.at, n);
    EACH_VECTOR(i) z.at[i] = v_fma(v_mul(z.at[i], s.at[i]), v_sub(v_set(1), s.at[i]), s.at[i]);
    return z;
}

// Phi(z) + z phi(z). With a = |z| and t = Phi(-a) - a phi(a), that is t below 0 and 1 - t above.
PN_INLINE vbatch gelu_slopes(vbatch z, int n) {
    vbatch a = z, log_density = z;
    EACH_VECTOR(i) a.at[i] = v_min(v_set(tail_reach), v_abs(z.at[i]));
    EACH_VECTOR(i) { // the constant is -log(2 pi) / 2
        log_density.at[i] =
            v_fma(v_mul(a.at[i], v_set(-0.5)), a.at[i], v_set((real)-0.91893853320467274));
    }
    vbatch log_phi = z, tail = z, tail_power = z, density = z, density_power = z;
    polynomials(log_phi.at, 1, a.at, n, log_tail, sizeof log_tail / sizeof *log_tail);
    factor_exps(tail.at, tail_power.at, 1, log_phi.at, n);
    factor_exps(density.at, density_power.at, 1, log_density.at, n);
    EACH_VECTOR(i) {
        vreal t = v_fma(v_mul(v_neg(a.at[i]), density.at[i]), density_power.at[i],
                        v_mul(tail.at[i], tail_power.at[i]));
        z.at[i] = v_select(v_less(z.at[i], v_set(0)), t, v_sub(v_set(1), t));
    }
    return z;
}

PN_INLINE vbatch slopes(vbatch z, int n, pn_activation activation) {
    switch (activation) {
    case PN_SILU: return silu_slopes(z, n);
    case PN_GELU: return gelu_slopes(z, n);
    case PN_RELU:
    case PN_IDENTITY: break; // which has a variant of its own, and never comes here
    }
    EACH_VECTOR(i) z.at[i] = v_keep(v_set(1), v_less(v_set(0), z.at[i]));
    return z;
}

// ---- Reading and writing ----

// Where one or two vectors lie in a tile, in bytes, and how many lanes of each are used.
typedef struct {
    int64_t first, apart;
    bool is_pair;
    int count;
} span;

// Neighbours in a row.
PN_INLINE span along(const pn_gradient_tile *t, int64_t row, int64_t column, int n, int count,
                     variant k) {
    int size = pn_size(k.dtype);
    return (span){row * t->pitch + column * size, LANES * size, n == 2, count};
}

// `a` and `b` are the terms of the two vectors. The lanes that are not used give 0.
PN_INLINE pair read_pair(const pn_gradient_tile *t, span s, terms a, terms b, variant k) {
    int n = 1 + s.is_pair;
    pair p = {{{a.offset, a.offset}}, {{a.offset, a.offset}}};
    vbatch z = p.n;
#define TERM(name) (i ? b.name : a.name)
    EACH_VECTOR(i) p.n.at[i] = v_load(t->x + s.first + i * s.apart, k.dtype, s.count);
    EACH_VECTOR(i) p.g.at[i] = v_load(t->dy + s.first + i * s.apart, k.dtype, s.count);
    if (!k.is_plain) EACH_VECTOR(i) p.n.at[i] = v_mul(p.n.at[i], TERM(scale));
    EACH_VECTOR(i) p.n.at[i] = v_add(p.n.at[i], TERM(minus_pivot));
    EACH_VECTOR(i) p.n.at[i] = v_mul(p.n.at[i], TERM(factor));
    // Not fused, as NEON would first have to copy the offset.
    if (!k.is_plain) EACH_VECTOR(i) p.n.at[i] = v_add(p.n.at[i], TERM(offset));
    if (s.count != LANES)
        EACH_VECTOR(i) p.n.at[i] = v_keep(p.n.at[i], vi_first_bytes(s.count * (int)sizeof(real)));
    if (!k.is_activated) return p;
    EACH_VECTOR(i) z.at[i] = v_fma(p.n.at[i], TERM(weight), TERM(bias));
    z = slopes(z, n, t->activation);
    EACH_VECTOR(i) p.g.at[i] = v_mul(p.g.at[i], z.at[i]);
    return p;
}

PN_INLINE void store_pair(const pn_gradient_tile *t, span s, vbatch values, variant k) {
    int n = 1 + s.is_pair;
    EACH_VECTOR(i) v_store(t->dx + s.first + i * s.apart, values.at[i], k.dtype, s.count);
}

// The first pass's reading, which keeps g where it can.
PN_INLINE pair read_and_keep(const pn_gradient_tile *t, span s, terms c, variant k) {
    pair p = read_pair(t, s, c, c, k);
    if (k.is_activated && k.dtype == PN_REAL) store_pair(t, s, p.g, k);
    return p;
}

PN_INLINE vbatch dx_of_pair(const pn_gradient_tile *t, span s, terms a, terms b, variant k) {
    int n = 1 + s.is_pair;
    pair p = read_pair(t, s, a, b, k);
    EACH_VECTOR(i) p.g.at[i] = v_fma(p.g.at[i], TERM(weight), TERM(minus_mean));
    EACH_VECTOR(i) p.g.at[i] = v_fma(p.n.at[i], TERM(minus_slope), p.g.at[i]);
    EACH_VECTOR(i) p.g.at[i] = v_mul(p.g.at[i], k.is_plain ? TERM(factor) : TERM(rstd));
#undef TERM
    return p.g;
}

PN_INLINE void write_pair(const pn_gradient_tile *t, span s, terms a, terms b, variant k) {
    store_pair(t, s, dx_of_pair(t, s, a, b, k), k);
}

// ---- Terms ----

PN_INLINE vreal repeated(const void *array, int64_t at) { return v_set(((const real *)array)[at]); }

PN_INLINE vreal by_column(const void *array, int64_t at, int count) {
    return v_load((const real *)array + at, PN_REAL, count);
}

// The terms of one group, but for its means, weight and bias.
PN_INLINE terms group_terms(const pn_gradient_terms *t, int64_t group) {
    return (terms){.scale = repeated(t->scale, group),
                   .minus_pivot = repeated(t->minus_pivot, group),
                   .factor = repeated(t->factor, group),
                   .offset = repeated(t->offset, group),
                   .rstd = repeated(t->rstd, group)};
}

// ---- Sums along a row ----

// A lane takes at most this many additions before it is added to a float64.
enum { PAIRS_PER_FLUSH = 32 };

typedef struct {
    vbatch g, gn;
} row_sums;

PN_INLINE row_sums no_row_sums(void) {
    return (row_sums){{{v_set(0), v_set(0)}}, {{v_set(0), v_set(0)}}};
}

PN_INLINE row_sums add_pair(row_sums s, pair p, int n) {
    EACH_VECTOR(i) s.g.at[i] = v_add(s.g.at[i], p.g.at[i]);
    EACH_VECTOR(i) s.gn.at[i] = v_fma(p.g.at[i], p.n.at[i], s.gn.at[i]);
    return s;
}

PN_INLINE vf64 flushed(vf64 total, vbatch sums) {
    return v_add(total, widened_sums(v_add(sums.at[0], sums.at[1])));
}

// ---- Specialising ----

// Defines a function for each variant of `body(tile, ..., variant)`, which takes a copy of the
// tile, so that stores to dx cannot alias it. `name(tile)` chooses one. Float64 is too rare to be
// worth the plain copies, and the compiler drops those that are never chosen.
// clang-format off
#define VARIANTS(name, type, body, parameters, ...)                                                \
    VARIANT(name##_reals,           body, parameters, (PN_REAL, false, false), ##__VA_ARGS__)      \
    VARIANT(name##_plain_reals,     body, parameters, (PN_REAL, false, true), ##__VA_ARGS__)       \
    VARIANT(name##_activated_reals, body, parameters, (PN_REAL, true, false), ##__VA_ARGS__)       \
    VARIANT(name##_f16,             body, parameters, (PN_F16, false, false), ##__VA_ARGS__)       \
    VARIANT(name##_plain_f16,       body, parameters, (PN_F16, false, true), ##__VA_ARGS__)        \
    VARIANT(name##_activated_f16,   body, parameters, (PN_F16, true, false), ##__VA_ARGS__)        \
    VARIANT(name##_bf16,            body, parameters, (PN_BF16, false, false), ##__VA_ARGS__)      \
    VARIANT(name##_plain_bf16,      body, parameters, (PN_BF16, false, true), ##__VA_ARGS__)       \
    VARIANT(name##_activated_bf16,  body, parameters, (PN_BF16, true, false), ##__VA_ARGS__)       \
    static type *name(const pn_gradient_tile *t) {                                                 \
        return PN_REAL_BITS == 32 && t->dtype == PN_F16    ? CHOICE(name, f16)                     \
               : PN_REAL_BITS == 32 && t->dtype == PN_BF16 ? CHOICE(name, bf16)                    \
                                                           : CHOICE(name, reals);                  \
    }
// clang-format on
#define VARIANT(name, body, parameters, fields, ...)                                               \
    PN_VARIANT void name parameters { body(*t, ##__VA_ARGS__, (variant){FIELDS fields}); }
#define FIELDS(...) __VA_ARGS__
#define CHOICE(name, dtype)                                                                        \
    (t->activation != PN_IDENTITY        ? name##_activated_##dtype                                \
     : PN_REAL_BITS == 32 && t->is_plain ? name##_plain_##dtype                                    \
                                         : name##_##dtype)

// The tile as the second pass sees it.
PN_INLINE pn_gradient_tile with_kept_g(pn_gradient_tile t) {
    if (t.dtype == PN_REAL && t.activation != PN_IDENTITY) t.dy = t.dx, t.activation = PN_IDENTITY;
    return t;
}

// One function for each variant of the affine kernel, in the includer's DTYPE. Each dtype has a
// file of its own, so that they compile side by side.

// GCC copies a whole body into its caller before it drops what the constants rule out. These two
// drop most of it once, for all the variants.
PN_INLINE void apply_in_dtype(const pn_affine_tile *t, form f, pn_activation activation,
                              bool is_centred) {
    apply_tile(t, (variant){DTYPE, f, activation, .is_centred = is_centred});
}
PN_INLINE void apply_unactivated(const pn_affine_tile *t, form f, bool is_centred) {
    if (f != ANY) apply_in_dtype(t, f, PN_IDENTITY, is_centred);
}

// clang-format off
#define VARIANT(name, f, activation, is_centred)                                                   \
    PN_VARIANT void name(const pn_affine_tile *t) {                                                \
        if (f != ANY && activation == PN_IDENTITY)                                                 \
            apply_unactivated(t, f, is_centred);                                                   \
        else                                                                                       \
            apply_in_dtype(t, f, activation, is_centred);                                          \
    }

VARIANT(per_row,               PER_ROW,             PN_IDENTITY, false)
VARIANT(per_row_centred,       PER_ROW,             PN_IDENTITY, true)
VARIANT(per_row_relu,          PER_ROW,             PN_RELU,     false)
VARIANT(per_row_silu,          PER_ROW,             PN_SILU,     false)
VARIANT(per_row_silu_centred,  PER_ROW,             PN_SILU,     true)
VARIANT(per_row_gelu,          PER_ROW,             PN_GELU,     false)
VARIANT(column_stats,          COLUMN_STATS,        PN_IDENTITY, false)
VARIANT(column_stats_centred,  COLUMN_STATS,        PN_IDENTITY, true)
VARIANT(column_stats_relu,     COLUMN_STATS,        PN_RELU,     false)
VARIANT(column_stats_silu,     COLUMN_STATS,        PN_SILU,     false)
VARIANT(column_stats_silu_centred, COLUMN_STATS,    PN_SILU,     true)
VARIANT(column_stats_gelu,     COLUMN_STATS,        PN_GELU,     false)
VARIANT(column_weight,         COLUMN_WEIGHT,       PN_IDENTITY, false)
VARIANT(column_weight_centred, COLUMN_WEIGHT,       PN_IDENTITY, true)
VARIANT(column_params,         COLUMN_PARAMS,       PN_IDENTITY, false)
VARIANT(column_params_centred, COLUMN_PARAMS,       PN_IDENTITY, true)
VARIANT(column_stats_params,   COLUMN_STATS_PARAMS, PN_IDENTITY, false)
VARIANT(any_form,              ANY,                 PN_IDENTITY, false) // it reads the tile's
// clang-format on

PN_INLINE form form_of(const pn_affine_tile *t) {
    bool has_params = t->weight || t->bias;
    if (t->stats.scale) return ANY;
    if (!t->stats_by_column && !(has_params && t->params_by_column))
        return t->may_premultiply ? PER_ROW : ANY;
    if (!has_params) return COLUMN_STATS;
    if (t->activation != PN_IDENTITY) return ANY;
    if (t->stats_by_column) return t->params_by_column ? ANY : COLUMN_STATS_PARAMS;
    return !t->weight ? ANY : t->bias ? COLUMN_PARAMS : COLUMN_WEIGHT;
}

// Float64 is too rare to be worth the centred copies, which the compiler then drops.
#define EITHER(name) (PN_REAL_BITS == 32 && t->stats.is_centred ? name##_centred : name)

static pn_affine_kernel *activated_variant(const pn_affine_tile *t, bool by_column) {
    switch (t->activation) {
    case PN_IDENTITY: return by_column ? EITHER(column_stats) : EITHER(per_row);
    case PN_RELU: return by_column ? column_stats_relu : per_row_relu;
    case PN_SILU: return by_column ? EITHER(column_stats_silu) : EITHER(per_row_silu);
    case PN_GELU: return by_column ? column_stats_gelu : per_row_gelu;
    }
    __builtin_unreachable();
}

static void apply_variant(const pn_affine_tile *t) {
    switch (form_of(t)) {
    case PER_ROW: activated_variant(t, false)(t); break;
    case COLUMN_STATS: activated_variant(t, true)(t); break;
    case COLUMN_WEIGHT: EITHER(column_weight)(t); break;
    case COLUMN_PARAMS: EITHER(column_params)(t); break;
    case COLUMN_STATS_PARAMS: column_stats_params(t); break;
    case ANY: any_form(t); break;
    }
}

"""The hot loops that neon_model.py times, and how to reach each in its kernel's source."""

from pathlib import Path
from typing import NamedTuple


class Loop(NamedTuple):
    name: str
    file: str
    # The function that holds the loop. If that has many others, then a call that inlines this one,
    # with the tile as `t`, any other pointer as `p`, and unknown integers as N(0), N(1) and so on.
    call: str
    size: int  # bytes per element: those loaded, or those stored if `maps`
    maps: bool = False
    isa: str = "neon"


def folds(name: str, file: str, function: str, size: int) -> list[Loop]:
    return [
        Loop(f"{name}, {way}", file.format(way), function.format(way), size)
        for way in ("along", "across")
    ]


def extremes(name: str, dtype: str, size: int) -> list[Loop]:
    tile = "pn_tile u = *(pn_tile *)t; u.across = {}; u.channels = 0; "
    call = f"fold_tile(&u, 1, 1, p, (variant){{{dtype}, 1, 0, 0}})"
    return [
        Loop(f"{name}, {way}", "fold/kernels/extremes.c", tile.format(across) + call, size)
        for across, way in enumerate(("along", "across"))
    ]


def affine(name: str, call: str, file: str = "real/affine.c", size: int = 4) -> Loop:
    return Loop(f"apply {name}", f"norm/kernels/{file}", call, size, True)


def scores(name: str, call: str, batch: str = "") -> Loop:
    arguments = f"*(job *)t, *(uint64_t *)p, {batch}PN_F32"
    return Loop(name, "yolo/kernels/real/scores.c", f"{call}({arguments})", 4, True)


def pixels(name: str, call: str) -> Loop:
    return Loop(name, "image/kernels/pixels.c", call, 1, True)


def network(name: str, call: str) -> Loop:
    rows = "spaced_rows r = *(spaced_rows *)t; r.upcoming = &(pn_upcoming_pieces){0}; "
    return Loop(name, "order/kernels/network.c", rows + call, 4, True)


def gradient(name: str, file: str, call: str, maps: bool) -> Loop:
    """A pass that stores nothing loads both x and dy."""
    tile = "pn_gradient_tile u = *(pn_gradient_tile *)t; variant k = {PN_F32, false, true}; "
    size = 4 if maps else 8
    return Loop(f"gradient {name}", f"gradient/kernels/real/{file}.c", tile + call, size, maps)


FLOATS, INTEGERS = "fold/kernels/real/sum_{}.c", "fold/kernels/sum_integers.c"
FROM_BYTES = "apply_tile(t, (variant){{PN_F32, PER_ROW, .from_bytes = true, .is_spaced = {}}})"
STACK, SIEVE = "stack/kernels/combine.c", "stack/kernels/real/sieve.c"
UNIFORM_COLUMNS = "sorted_columns c = *(sorted_columns *)t; c.is_uniform = true;"
LOOPS = [
    *folds("sum float32", FLOATS, "reals_plain", 4),
    *folds("moments float32", FLOATS, "reals_moments", 4),
    Loop("moments float32, along, centred", FLOATS.format("along"), "reals_squares", 4),
    *folds("moments float16", FLOATS, "f16_moments", 2),
    *folds("sum uint8", INTEGERS, "bytes_{}", 1),
    *folds("moments uint8", INTEGERS, "bytes_squares_{}", 1),
    Loop("moments uint8, dot products, along", INTEGERS, "bytes_squares_along", 1, isa="neon_dot"),
    *folds("moments uint16", INTEGERS, "shorts_squares_{}", 2),
    *extremes("max uint8", "PN_U8", 1),
    *extremes("max float32", "PN_F32", 4),
    Loop(
        "min_max float32, along",
        "fold/kernels/min_max.c",
        "fold_rows(*(pn_tile *)t, p, t, (variant){32, true})",
        4,
    ),
    Loop(
        "argmax float32, across",
        "fold/kernels/locate.c",
        "locate_tile(*(pn_tile *)t, true, p, t, (variant){PN_F32, false})",
        4,
    ),
    Loop(
        "Moments, a frame",
        "stats/kernels/tally.c",
        "pn_tally u = *(pn_tally *)t; u.counts = 0; u.exponent = 0; add_frame(&u, p, 0, false)",
        24,  # a pivot and two sums
        True,
    ),
    Loop("moments uint8 RGB", INTEGERS, "sum_triples(t, p, vi_zero(), (variant){8, 1, 0})", 1),
    Loop(
        "max uint8 RGB", "fold/kernels/extremes.c", "fold_pixel_rows(*(pn_tile *)t, 1, p, PN_I8)", 1
    ),
    affine("NCHW", "per_row"),
    affine("NCHW, centred", "per_row_centred"),
    affine("NCHW float16", "per_row", "affine_f16.c", 2),
    affine("NCHW, ReLU", "per_row_relu"),
    affine("NCHW, SiLU", "per_row_silu"),
    affine("NCHW, GELU", "per_row_gelu"),
    affine("NHWC", "column_stats"),
    affine("NHWC, SiLU", "column_stats_silu"),
    affine("layer norm", "column_params"),
    affine("to uint8", FROM_BYTES.format(0), "affine_loops.h"),
    affine("to uint8 RGB", FROM_BYTES.format(1), "affine_loops.h"),
    Loop(
        "a mean and std for each element",
        "norm/kernels/real/given.c",
        "pn_standardise_f32_unused(p, t, *(char **)t, *(char **)p, *(int64_t *)t)",
        4,
        True,
    ),
    gradient("NCHW, sums", "planes", "sum_tile(u, p, t, 1, k)", False),
    gradient("NCHW, dx", "planes", "write_tile(u, k)", True),
    gradient("NHWC, sums", "pixels", "sum_strip(&u, 0, u.rows, 0, 2, LANES, p, t, k)", False),
    gradient("NHWC, dx", "pixels", "write_strip(&u, 0, u.rows, 0, 2, LANES, k)", True),
    gradient(
        "of rows, sums",
        "rows",
        "band b = *(band *)p; b.n = 2; find_means(&b, &u, 1, (columns){0, p}, k); *(band *)p = b",
        True,
    ),
    Loop(
        "pick a channel of RGB",
        "move/kernels/copy.c",
        "pick_channel(p, t, 3, 1, *(int64_t *)t)",
        1,
        True,
    ),
    Loop(
        "order: keys of float32",
        "order/kernels/keys.c",
        "make_keys(*(pn_sheet *)t, p, 0, 0, p, false, 4)",
        4,
        True,
    ),
    network("order: sort 8 rows", "sort_block(r, 3, false, 4)"),
    network("order: 3 levels of a merge", "slide_window(r, *(int64_t *)p, 3, 4)"),
    Loop(
        "order: sift a bracket",
        "order/kernels/partition.c",
        "sift(p, t, *(int64_t *)t, *(pn_key_range *)p, p, t, 4)",
        4,
        True,
    ),
    Loop(
        "order: partition",
        "order/kernels/partition.c",
        "partition(p, *(int64_t *)t, *(int64_t *)p, 4)",
        8,  # each key is stored at both ends
        True,
    ),
    Loop(
        "order: sums within bounds",
        "order/kernels/clip_sums.c",
        "pn_add_within_unused(p, t, *(int64_t *)t, t)",
        8,
    ),
    Loop("combine: sieve, extremes", SIEVE, "*(vreal *)p = add_up(t, N(0), false).pivot", 4),
    Loop("combine: sieve, sums", SIEVE, "*(totals *)p = add_up(t, N(0), false)", 4),
    Loop("combine: level float32", STACK, "level(p, PN_F32, N(0), N(1), N(2))", 4, True),
    Loop(
        "combine: values of keys",
        "order/kernels/keys.c",
        "values_of_keys(p, *(pn_sheet *)t, t, PN_F32)",
        8,
        True,
    ),
    Loop("combine: scan for deviations", STACK, "scan_runs(p, t, p, N(0), N(1), N(2))", 16),
    Loop("combine: sums", STACK, f"{UNIFORM_COLUMNS} find_column_sums(&c, p, false)", 8),
    Loop(
        "background: spline rows",
        "background/kernels/blend.c",
        "blend_rows(p, PN_F32, N(0), *(pn_spline_rows *)t)",
        4,
        True,
    ),
    Loop(
        "YOLO screen, int8 NHWC",
        "yolo/kernels/screen.c",
        "screen_rows(*(pn_strip *)t, *(int64_t *)p, ((sieve *)p)[1], p, 8)",
        1,
    ),
    Loop(
        "YOLO screen, float32 NCHW",
        "yolo/kernels/screen.c",
        "fold_planes(p, t, *(int64_t *)t, GROUP, *(int64_t *)p, *(vint *)p, 32)",
        4,
    ),
    scores("YOLO scores, NHWC", "convert_rows", "ACTIVATION_BATCH, "),
    scores("YOLO scores, NCHW", "transpose"),
    Loop(
        "NMS, per pair of boxes",
        "yolo/kernels/real/overlap.c",
        "*(bool *)p = overlaps_upright(t, p, *(double *)t)",
        20,
    ),
    Loop(
        "NMS, per rectangle of the tree",
        "yolo/kernels/real/overlap.c",
        "*(uint64_t *)p = entries_met(t, p)",
        16,
    ),
    Loop(
        "masks, per cell and prototype",
        "yolo/kernels/mask.c",
        "weigh_prototypes(t, *(int64_t *)t, *(int64_t *)p, p, *(int *)t, p)",
        4,
    ),
    Loop(
        "masks, per pixel",
        "yolo/kernels/mask.c",
        "threshold(t, *(float **)t, *(float **)p, N(0), N(1), N(2), p)",
        1,
        True,
    ),
    pixels("resize, per byte", "blend_rows(*(pn_blend *)t, p, *(int64_t *)p, IN_TWO_ROWS, 0)"),
    pixels("split RGB, per byte", "split_pixels(t, 3, p, *(int64_t *)t)"),
    pixels("split RGBA, per byte", "split_pixels(t, 4, p, N(0))"),
    pixels("split YUYV or UV, per byte", "split_pixels(t, 2, p, N(0))"),
    pixels("interleave RGB, per byte", "interleave(t, p, N(0))"),
    pixels("luma to grey", "luma_to_grey(t, p, N(0))"),
    pixels("RGB to grey", "rgb_to_grey(p, N(0))"),
    pixels("quantize", "quantize(t, *(pn_quantizer *)t, p, N(0))"),
    pixels("YUV to RGB, per byte", "yuv_to_rgb(t, p, *(int64_t *)t)"),
    Loop(
        "grey levels to float32",
        "image/kernels/real/levels.c",
        "scale_row(t, 3, true, *(pattern *)t, p, *(int64_t *)p, PN_F32, *(int64_t *)t)",
        4,
        True,
    ),
]


def plain_norm(style: str) -> list[Loop]:
    file = str(Path(__file__).resolve().with_name("plain_group_norm.c"))
    return [
        Loop(f"{style} group norm, {step}", file, f"{step}_{style}", 4, step == "apply")
        for step in ("mean", "variance", "apply")
    ]


# These have no target.
BASELINES = [*plain_norm("plain"), *plain_norm("unrolled")]

# The loops that each element of a float32 NCHW group norm goes through. A group is centred if its
# mean lies within a standard deviation of zero.
GROUP_NORMS = {
    "plain two-pass": [loop.name for loop in plain_norm("plain")],
    "the same, unrolled": [loop.name for loop in plain_norm("unrolled")],
    "pynorm": ["moments float32, along", "apply NCHW"],
    "pynorm, centred": ["moments float32, along, centred", "apply NCHW, centred"],
}

"""Print digests of many results. Every build and SIMD instruction set must print the same."""

import hashlib

import ml_dtypes
import numpy as np

import pynorm

SHAPES = [(2, 6, 5, 7), (1, 8, 40, 33), (3, 64, 8, 8), (1, 2, 300, 200)]
DTYPES = [
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
]


def values(shape, name, offset=0.0):
    """From the generator's raw bits, which no NumPy release changes."""
    bits = np.random.PCG64(len(shape)).random_raw(np.prod(shape)).reshape(shape)
    if "int" in name:
        return bits.astype(name)
    reals = (bits >> np.uint64(11)) * 2.0**-50 - 4 + offset
    if name == "bfloat16":
        return reals.astype(np.float32).astype(ml_dtypes.bfloat16)
    return reals.astype(name)


def norms(x):
    weight, bias = values((2, x.shape[1]), "float32")
    for activation in (None, "relu", "silu", "gelu"):
        yield from pynorm.group_norm(x, 2, weight, bias, activation=activation, return_stats=True)
    yield pynorm.layer_norm(x, weight, bias, axis=1)
    yield pynorm.rms_norm(x, values((x.shape[3],), "float64"))
    yield pynorm.mvn(x, (0, 2, 3), eps_mode="outside")
    yield pynorm.mvn(x, (2, 3), normalize_variance=False)
    yield pynorm.normalize(x, bias, weight, channel_axis=1)
    for name in "float32", "float64":
        yield pynorm.normalize(x, values(x.shape, name, 1), values(x.shape, name, 5))


def gradients(x):
    dy, (weight, bias) = x[::-1, ::-1].copy("K"), values((2, x.shape[1]), "float32")
    for activation in (None, "relu", "silu", "gelu"):
        yield from pynorm.group_norm_backward(dy, x, 2, weight, bias, activation=activation)
    yield from pynorm.layer_norm_backward(dy, x, weight, bias, axis=1)
    yield from pynorm.rms_norm_backward(dy, x, values((x.shape[3],), "float32"))
    yield pynorm.mvn(x, (2, 3), where=values(x.shape[2:], "uint8") > 50, skipna=True)


def statistics(x):
    where = values(x.shape[2:], "uint8") > 50
    for axis in (None, 1, 3, (0, 2, 3)):
        for options in ({}, {"where": where, "skipna": True}):
            yield pynorm.sum(x, axis, dtype=np.float64, **options)
            yield pynorm.max(x, axis, initial=0, **options)
            yield from pynorm.mean_std(x, axis, **options)


def further_statistics(x):
    """x is (140, 300): its columns are added to Moments singly, a few at a time, and by a fold."""
    where = values(x.shape, "uint8") > 50
    other = x if x.dtype.kind == "V" else x.astype(x.dtype.newbyteorder())
    for axis in (None, 0, 1):
        for options in ({}, {"where": where, "skipna": True}):
            yield pynorm.argmax(x, axis, **options)
            yield from pynorm.min_max(other, axis, **options)
            yield pynorm.var(other, axis, **options)
    moments = pynorm.Moments(0)
    for part in np.split(x, [1, 2, 9, 40]):
        moments.update(part)
    moments.update(x[:2], where=where[:2]).merge(moments)
    yield from (moments.mean, moments.std())


def short_rows():
    for width in 48, 200, 768:
        x = values((21, width), "float32").copy()
        x[1] += 100
        x[2] *= 1e30
        yield from pynorm.layer_norm(x, x[0], x[3], return_stats=True)
        yield pynorm.group_norm(x.reshape(1, -1, 8), 21, activation="silu")
    for name in "uint8", "int16":
        x = values((40, 150, 4), name)
        yield from (pynorm.sum(x, 1), pynorm.max(x, 1), pynorm.sum(x, 0))


def order_statistics(x):
    """x is (140, 1000): its columns are sorted, its rows are searched, and all of it is sampled."""
    where = values(x.shape, "uint8") > 50
    for part, axis in (np.s_[:25, :70], 0), (np.s_[:, :20], 0), (np.s_[:3], 1), (np.s_[:], None):
        yield pynorm.median(x[part], axis)
        yield pynorm.quantile(x[part], [0.1, 0.77], axis, where=where[part])
        yield from pynorm.sigma_clipped_stats(x[part], axis, sigma=1.5, maxiters=3)
        options = {"sigma": 1.2, "maxiters": 2, "cenfunc": "mean", "stdfunc": "mad_std"}
        yield from pynorm.sigma_clipped_stats(x[part], axis, where=where[part], **options)


def yolo_results(x):
    """x is (2, 3 * 27, 9, 13): three anchors of 22 classes, or 64 bins and 17 classes."""
    anchors = [(10, 14), (37, 58), (81, 82)]
    for mode in {}, {"softmax": True, "class_threshold": 0.01}, {"new_coords": True}:
        yield pynorm.yolo.region(x, anchors, input_shape=(72, 104), layout="nchw", **mode)
    if x.dtype.kind in "iu" and x.itemsize > 2:
        return
    pair = (8 / 256**x.itemsize, 3) if x.dtype.kind in "iu" else None
    for kind in "v2", "v3", "v5", "v8":
        classes, sets = (17, None) if kind == "v8" else (22, [anchors])
        decoder = pynorm.yolo.Decoder(
            kind, (72, 104), classes, layout="nchw", activated=False, anchors=sets
        )
        for multi_label in False, True:
            for found in decoder.detect(x, multi_label=multi_label, quantization=[pair]):
                yield from found
    rows = x.reshape(-1, 6)
    yield pynorm.yolo.nms(rows[:, :4], rows[:, 4], 0.3)


def camera_frames():
    for source, channels in {
        "bgra": (4,),
        "nv21": (),
        "yv12": (),
        "yuyv": (2,),
        "uyvy": (2,),
    }.items():
        frame = values((90, 202, *channels), "uint8").copy()
        for size in (24, 24), (96, 128):
            placement = pynorm.yolo.place(frame, size, source=source, region=(3, 5, 200, 58))
            yield pynorm.yolo.preprocess(frame, placement, matrix="bt709")
            yield pynorm.yolo.preprocess(frame, placement, full_range=True, layout="nhwc")
            yield pynorm.yolo.preprocess(frame, placement, order="gray")


def frames():
    for source, channels in {"bgr": (3,), "rgba": (4,), "gray": (), "nv12": (), "i420": ()}.items():
        frame = values((90, 202, *channels), "uint8")
        for size in (32, 32), (96, 128), (70, 700):
            options = {"source": source, "mean": (120, 110, 100), "std": (60, 55, 50)}
            yield pynorm.yolo.preprocess(frame, size, **options)
            yield pynorm.yolo.preprocess(frame, size, dtype="float16", layout="nhwc", **options)
            yield pynorm.yolo.preprocess(
                frame, size, dtype="int8", quantization=(0.02, -9), **options
            )


def tasks():
    for kind, box in {"v8": 64, "v26": 4}.items():
        for task, extras in {"segment": 32, "pose": 51, "obb": 1}.items():
            decoder = pynorm.yolo.Decoder(
                kind, (72, 104), 2, layout="nchw", activated=False, task=task
            )
            heads = [values((1, box + 2 + extras, 9, 13), "float32")]
            heads += [values((1, 32, 18, 26), "float32")] * (task == "segment")
            (found,) = decoder.detect(heads, image_shape=(200, 333))
            masks = [mask.pixels for mask in getattr(found, "masks", ())]
            yield from (*found[:3], *masks) if masks else found
    decoder = pynorm.yolo.Decoder("x", (64, 96), 3, layout="flat", activated=False)
    yield from decoder.detect(values((1, 126, 8), "float32"))[0]


def merged_tiles():
    decoder = pynorm.yolo.Decoder("v26", (72, 104), 3, layout="nchw", activated=False)
    head, picture = np.abs(values((1, 7, 9, 13), "float32")), np.zeros((300, 400, 3), np.uint8)
    results = []
    for region in pynorm.yolo.tiles(picture.shape, (72, 104)):
        placement = pynorm.yolo.place(picture, (72, 104), region=region)
        results += decoder.detect(head, placement=placement, classes=[1, 2])
    for overlap in "ios", "iou":
        yield from pynorm.yolo.merge(results, overlap=overlap)


def stacks(x):
    for options in {}, {"sigma": 1, "maxiters": 3, "min_spread": 0}, {"reject": "extrema"}:
        yield from pynorm.combine(x[:12], method="median", **options)
        yield from pynorm.combine(x[:7], zero="median", dtype="float64", **options)
        yield from pynorm.combine(x, weights=np.arange(len(x)) % 5, where=x[::-1] != x, **options)
    yield from pynorm.background(x, (16, 30), sigma=1.6, exclude_percentile=60)
    for axis in 0, 1, None:
        yield pynorm.mad_std(x, axis)
        yield from pynorm.sigma_clip_bounds(x, axis, sigma=1.5)


def digest(results):
    hasher = hashlib.sha256()
    for result in results:
        result = np.asarray(result)
        result = result.astype(np.float64) if result.dtype.kind in "fV" else result
        is_number = result == result  # NaN payloads may differ
        hasher.update(
            is_number.tobytes() + np.where(is_number, result, np.zeros_like(result)).tobytes()
        )
    return hasher.hexdigest()[:16]


def lines():
    yield f"short rows {digest(short_rows())}"
    for name in DTYPES:
        for index, shape in enumerate(SHAPES):
            planar = values(shape, name, offset=1000.0 * (index % 2))
            last = np.moveaxis(np.moveaxis(planar, 1, -1).copy(), -1, 1)
            for layout, x in {"NCHW": planar, "NHWC": last}.items():
                yield f"{name} {shape} {layout} {digest(norms(x))} {digest(statistics(x))}"
                if "float" in name and index < 2:
                    yield f"{name} {shape} {layout} gradients {digest(gradients(x))}"
        yield f"{name} further {digest(further_statistics(values((140, 300), name, 9.0)))}"
        yield f"{name} order {digest(order_statistics(values((140, 1000), name)))}"
        yield f"{name} stacks {digest(stacks(values((70, 200), name)))}"
        head = values((2, 81, 9, 13), name)
        last = np.moveaxis(np.moveaxis(head, 1, -1).copy(), -1, 1)
        yield f"{name} YOLO {digest(yolo_results(head))} {digest(yolo_results(last))}"
    yield f"norms beyond the L2 cache {digest(norms(values((2, 64, 24, 49), 'float32')))}"
    yield f"YOLO frames and tasks {digest(frames())} {digest(tasks())}"
    yield f"camera formats and regions {digest(camera_frames())}"
    yield f"YOLO tiles {digest(merged_tiles())}"


if __name__ == "__main__":
    print(*lines(), sep="\n")

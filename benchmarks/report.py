"""Tables, JSON and a plot of a run's results."""

import dataclasses
import json
import statistics
from importlib import metadata
from pathlib import Path

import pynorm
from benchmarks.calls.harness import Result
from benchmarks.programs import harness as programs
from benchmarks.programs import training
from benchmarks.programs.harness import Timing
from pynorm import _report

PEERS = [
    *("numpy", "torch", "onnxruntime", "openvino", "opencv-python-headless", "opencv-python"),
    *("bottleneck", "numbagg", "astropy", "ccdproc", "photutils", "sep", "sahi"),
]
HEADER = (
    "| Case | pynorm, µs | Closest peer, µs | Speed-up | × limit | Error | Peer's error |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)


def versions() -> dict[str, str]:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    return {name: installed[name] for name in PEERS if name in installed}


def run_title() -> str:
    config = pynorm.get_config()
    return f"{config['isa']}, {config['threads']} thread{'s' * (config['threads'] > 1)}"


def machine() -> str:
    peers = ", ".join(f"{name} {version}" for name, version in versions().items())
    ours = f"pynorm: {pynorm.__version__}, {run_title()}"
    return "\n".join([ours, *_report.machine(), f"peers: {peers}"])


def row(result: Result) -> str:
    def micros(name: str) -> str:
        value = result.times[name] * 1e6
        return f"{value:.1f}" if value < 100 else f"{value:.0f}"

    ours = result.ours or next(iter(result.times))
    cells = [
        result.name,
        f"{ours.removeprefix('pynorm')} {micros(ours)}".strip(),
        f"{result.peer} {micros(result.peer)}" if result.peer else "",
        f"{result.speedup:.2f}" if result.peer else "",
        f"{result.over_limit:.2f}" if result.over_limit else "",
        f"{result.errors[ours]:.0e}".replace("0e+00", "0"),
        f"{result.errors[result.peer]:.0e}".replace("0e+00", "0") if result.peer else "",
    ]
    return f"| {' | '.join(cells)} |"


def by_family(results: list[Result]) -> dict[str, list[Result]]:
    families = dict.fromkeys(result.family for result in results)
    return {name: [r for r in results if r.family == name] for name in families}


def speedups(results: list[Result]) -> dict[str, list[float]]:
    """Of each family's cases that have a peer."""
    families = by_family([result for result in results if result.peer])
    return {name: [r.speedup for r in members] for name, members in families.items()}


def summary(results: list[Result], timings: list[Timing]) -> str:
    """One row for each family, and then every loss to another library."""
    lines = [
        "| Family | Cases | Geometric mean | Least | Most | Losses |",
        "|---" + "|--:" * 5 + "|",
    ]
    families = speedups(results)
    if steps := [timing.speedup for timing in timings if timing.part == training.STEP]:
        families["Training steps"] = steps
    for name, each in families.items():
        figures = (f"{f(each):.3g}×" for f in (statistics.geometric_mean, min, max))
        lines.append(
            f"| {name} | {len(each)} | {' | '.join(figures)} | {sum(s < 1 for s in each)} |"
        )
    timings = [timing for timing in timings if not timing.rival.startswith("pynorm")]
    losses = [
        *((r.speedup, f"{r.family}: {r.name}", r.peer) for r in results if r.speedup < 1),
        *((t.speedup, f"{t.program}: {t.part}", t.rival) for t in timings if t.speedup < 1),
    ]
    if losses:
        lines += ["", "| Loss | Against | Speed-up |", "|---|---|--:|"]
        lines += [f"| {name} | {peer} | {speedup:.2f} |" for speedup, name, peer in sorted(losses)]
    return "\n".join(lines)


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure  # the quick report does without

    families = speedups(results)
    means = [statistics.geometric_mean(each) for each in families.values()]
    figure = Figure(figsize=(9, 1.1 + 0.6 * len(families)), layout="constrained")
    axes = figure.subplots()
    for level, each in enumerate(families.values()):
        jitter = [level + (i * 0.618 % 1 - 0.5) / 2 for i in range(len(each))]
        axes.scatter(each, jitter, s=18, alpha=0.6)
        axes.vlines(means[level], level - 0.35, level + 0.35, color="black")
    labels = [f"{name}\n{mean:.1f}×" for name, mean in zip(families, means, strict=True)]
    axes.set_yticks(range(len(families)), labels)
    axes.invert_yaxis()
    axes.axvline(1, color="grey", linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("speed-up over the fastest peer: a dot per case, a bar at the geometric mean")
    axes.set_title(run_title())
    figure.savefig(path, dpi=100)


def write(results: list[Result], timings: list[Timing], stem: Path) -> None:
    sections = [
        machine(),
        summary(results, timings),
        *(
            "\n".join([f"## {family}\n", HEADER, *map(row, members)])
            for family, members in by_family(results).items()
        ),
        "\n".join(["## Programs\n", programs.HEADER, *(timing.row() for timing in timings)]),
    ]
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".md").write_text("\n\n".join(sections) + "\n", "utf-8")
    everything = {
        "run": run_title(),
        "versions": versions(),
        "cases": [*map(dataclasses.asdict, results)],
        "programs": [*map(dataclasses.asdict, timings)],
    }
    stem.with_suffix(".json").write_text(json.dumps(everything, indent=1))
    if speedups(results):
        plot(results, stem.with_suffix(".png"))

"""The race's tables and chart."""

from __future__ import annotations

import re
from typing import Any

from race.peers import OURS, ROOT
from race.rounds import Summary
from race.tables import header, line, number
from race.workloads import WORKLOADS

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "performance.svg"
START, END = "<!-- scripts/race writes from here -->", "<!-- to here -->"

Times = dict[str, Summary]


def _spread(quartiles: list[float]) -> str:
    return f"{number(quartiles[1])} ({number(quartiles[0])}-{number(quartiles[2])})"


def _peers(times: Times) -> list[str]:
    """Fastest first."""
    return sorted(set(times) - {OURS}, key=lambda name: times[name]["ratio"][1])


def row(name: str, times: Times) -> str:
    best, *others = _peers(times)
    rest = ", ".join(f"{peer} {number(times[peer]['total'][1])}" for peer in others)
    cells = [name, _spread(times[OURS]["total"]), f"{best} {_spread(times[best]['total'])}"]
    return line([*cells, _spread(times[best]["ratio"]), rest])


def _passes_row(name: str, times: Times) -> str:
    best = _peers(times)[0]
    ours, theirs = (
        [_spread(times[who][p]) for p in ("forward", "backward")] for who in (OURS, best)
    )
    return line([name, *ours, best, *theirs])


def _section(threads: str, rows: dict[str, Times]) -> list[str]:
    names = [name for name in WORKLOADS if name in rows]
    return [
        f"### {threads} thread{'s' * (threads != '1')}\n",
        header("Workload", "doppio", "Fastest peer", "Speed-up", "Other peers"),
        *[row(name, rows[name]) for name in names],
        "",
        header("Workload", "doppio, forward", "backward", "Fastest peer", "forward", "backward"),
        *[_passes_row(name, rows[name]) for name in names if rows[name][OURS]["backward"][1] > 0],
        "",
    ]


def _draw(by_threads: dict[str, dict[str, Times]]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "doppio"})
    names = [name for name in WORKLOADS if any(name in rows for rows in by_threads.values())]
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(by_threads)
    for index, (threads, rows) in enumerate(by_threads.items()):
        ratios = {
            names.index(n): t[_peers(t)[0]]["ratio"][1] for n, t in rows.items() if n in names
        }
        axes.barh(
            [position - 0.4 + (index + 0.5) * height for position in ratios],
            [ratio - 1 for ratio in ratios.values()],
            height,
            left=1,
            label=f"{threads} thread{'s' * (threads != '1')}",
        )
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("doppio's speed over the fastest peer's; left of the line is a loss")
    axes.legend()
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def write(results: dict[str, Any]) -> None:
    """Leaves the page alone until every workload has been run, so that no row is lost."""
    by_threads = dict(sorted(results["threads"].items(), key=lambda item: -int(item[0])))
    if not any(set(rows) >= set(WORKLOADS) for rows in by_threads.values()):
        return
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    lines = [f"![The speed-ups below, as bars]({CHART.name})\n", f"Versions: {versions}.\n"]
    for threads, rows in by_threads.items():
        lines += _section(threads, rows)
    lines += ["### The workloads\n", header("Workload", "Work")]
    lines += [line([w.name, w.summary]) for w in WORKLOADS.values()] + [""]
    generated = "\n".join([START, "", *lines, END])
    PAGE.write_text(re.sub(f"{START}.*{END}", lambda _: generated, PAGE.read_text(), flags=re.S))
    _draw(by_threads)

"""Draw a saved run: how many times as fast glmkit is as each workload's fastest peer."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from table import best_peer, duration, ratio

AHEAD, BEHIND, GREY = "#2a6f9e", "#c8552b", "#555555"


def draw(run: dict) -> Figure:
    rows = [row for row in run["rows"] if ratio(row)]
    if not rows:
        raise SystemExit("No workload has a time for both glmkit and a peer.")
    ratios = [ratio(row) for row in rows]
    places = range(len(rows))
    figure = Figure(figsize=(10, 1.3 + 0.36 * len(rows)), layout="constrained")
    figure.suptitle("glmkit's speed as a multiple of the fastest peer's", fontweight="bold")
    ax = figure.subplots()

    # Bars start at 1 on a log scale, so twice as fast and twice as slow are equally long.
    colours = [AHEAD if value >= 1 else BEHIND for value in ratios]
    bars = ax.barh(places, [value - 1 for value in ratios], left=1, height=0.62, color=colours)
    ax.bar_label(bars, [f"{value:.{1 if value >= 1 else 2}f}x" for value in ratios], padding=4)
    ax.axvline(1, color=GREY, linewidth=1)
    ax.set_xscale("log", base=2)
    least, most = min(*ratios, 1), max(*ratios, 2)
    margin = (most / least) ** 0.16
    ax.set(xlim=(least / margin if least < 1 else 1, most * margin), ylim=(len(rows) - 0.5, -0.5))
    ax.xaxis.set_major_locator(LogLocator(base=2, numticks=9))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:.3g}x")
    ax.set_xlabel(run["hardware"], color=GREY, fontsize=9)
    ax.set_yticks(places, [row["name"] for row in rows])
    ax.grid(axis="x", color="#e6e6e6")
    ax.set_axisbelow(True)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)

    times = ax.secondary_yaxis("right")
    times.set_yticks(places, [_times(row) for row in rows], color=GREY, fontsize=9)
    times.tick_params(length=0)
    times.spines[:].set_visible(False)
    return figure


def _times(row: dict) -> str:
    peer = best_peer(row)
    ours, theirs = (duration(row["tools"][tool]["seconds"]) for tool in ["glmkit", peer])
    return f"{ours}; {peer} {theirs}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="written by run.py --json")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    draw(json.loads(options.results.read_text())).savefig(options.picture, dpi=150)

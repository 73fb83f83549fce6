"""Heavy-tailed fits of every family and link, against an independent optimiser and the clock.

python benchmarks/sweep.py 5000
"""

import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path
from runpy import run_path
from statistics import median
from types import SimpleNamespace

import glmkit as gk

sweep = SimpleNamespace(**run_path(str(Path(__file__).parents[1] / "tests" / "sweep.py")))
SLOW = 100  # times an ordinary fit


def seconds(case):
    start = time.perf_counter()
    case.fit()
    return time.perf_counter() - start


@cache
def ordinary(model, rows):
    """The time that the same family and link take on as many well-behaved rows."""
    return median(seconds(sweep.case(seed, rows, model, heavy=False)) for seed in range(7))


def main(count, first=0):
    counts, slowest = Counter(), 0.0
    for seed in range(first, first + count):
        case = sweep.case(seed)
        fit, warned = case.fit()
        is_worse = not sweep.shortfall(case, fit, sweep.least_loss(case)) <= 1
        usual = ordinary((case.family, case.link), len(case.x))
        ratio = min(seconds(case), seconds(case)) / usual
        slowest = max(slowest, ratio)
        is_separated = gk.SeparationWarning in warned
        is_silent = is_worse and not is_separated and gk.ConvergenceWarning not in warned
        found = {
            "fits": True,
            "over 20,000 rows": len(case.x) > 20_000,
            "separated": is_separated,
            "on the boundary": gk.BoundaryWarning in warned,
            "warned of many peaks": fit.converged and gk.ConvergenceWarning in warned,
            "not converged": not fit.converged,
            "worse, with a warning": is_worse and not is_separated and not is_silent,
            "worse, without a warning": is_silent,
            f"over {SLOW} times an ordinary fit": ratio > SLOW,
        }
        counts.update({name: int(value) for name, value in found.items()})
        if is_silent or ratio > SLOW:
            print(f"seed {seed}: {case.family}, {case.link}, {ratio:.0f}x, worse: {is_silent}")
    for name, value in counts.items():
        print(f"| {name} | {value:,} |")
    print(f"| slowest, in ordinary fits | {slowest:.0f} |")
    return counts["worse, without a warning"] or slowest > SLOW


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))

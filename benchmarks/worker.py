"""Measures one Python tool on one workload. worker.R does the same for R."""

import ctypes
import gc
import json
import re
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil

import storage
from workload import Answer, Model, Way


def process_folders() -> list[Path]:
    """This process and its children, such as Dask's workers, under /proc."""
    own = psutil.Process()
    return [Path(f"/proc/{process.pid}") for process in [own, *own.children(recursive=True)]]


def peak_bytes() -> int:
    statuses = "".join((folder / "status").read_text() for folder in process_folders())
    return 1024 * sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses)))


def reset_peak() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # freed pages that malloc kept would hide the fit's own
    for folder in process_folders():
        (folder / "clear_refs").write_text("5")
    return peak_bytes()


def arguments(way: Way) -> tuple:
    return (way.fresh(),) if way.fresh else ()


def timed(way: Way, given: tuple, heartbeat: Path) -> tuple[float, object]:
    heartbeat.touch()
    start = time.perf_counter()
    result = way.run(*given)
    return time.perf_counter() - start, result


def plain(answer: Answer) -> dict:
    values, errors, names = answer
    return {
        "values": np.asarray(values, float).ravel().tolist(),
        "errors": None if errors is None else np.asarray(errors, float).ravel().tolist(),
        "names": None if names is None else list(map(str, names)),
    }


def measure(way: Way, job: dict) -> dict:
    heartbeat = Path(job["heartbeat"])
    given = arguments(way)
    loaded = reset_peak()
    start = time.perf_counter()
    seconds, result = timed(way, given, heartbeat)
    peak = peak_bytes()
    answer = plain(way.read(result))
    del result, given

    times, budget = [seconds], job["budget"]
    while (spent := time.perf_counter() - start) < budget["most_seconds"]:
        if len(times) >= budget["runs"] and spent > budget["least_seconds"]:
            break
        times.append(timed(way, arguments(way), heartbeat)[0])
    return {
        "seconds": statistics.median(times),
        "runs": len(times),
        "extra": peak - loaded,
        "total": peak,
        "label": way.label,
        "note": way.note,
        "answer": answer,
    }


def main(job: dict) -> None:
    task = getattr(import_module("tools." + job["tool"].replace("-", "_")), job["task"])
    model = Model(**job["model"])
    for way in task(storage.read(Path(job["warm_up"])), model):
        way.run(*arguments(way))
    for way in task(storage.read(Path(job["data"])), model):
        line = json.dumps(measure(way, job))
        with open(job["results"], "a") as results:
            print(line, file=results)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))

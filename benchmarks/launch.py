"""Runs one tool in a process of its own, and stops it when it is too slow or too large."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil

from workload import Workload

HERE = Path(__file__).parent
R_TOOLS = {"R", "fastglm", "fixest", "glmmTMB", "lme4", "MASS", "mgcv", "nnet", "ordinal", "pscl"}
R_TOOLS |= {"bam", "glmnet"}
DENSE_TOOLS = {"R", "fastglm", "rustystats", "statsmodels"}
BUDGET = {"runs": 5, "least_seconds": 0.3, "most_seconds": 1.0}
SET_UP_SECONDS = 120
GLMKIT_SECONDS = 1800
MEMORY_BYTES = psutil.virtual_memory().total // 2

# These two pin OpenBLAS to kernels that may be older than the processor's own.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
}


def measure(
    tool: str, workload: Workload, data: Path, warm_up: Path, limit: float, rscript: str
) -> dict:
    """The tool's fastest way through the workload, or {"status": why there is none}."""
    if tool in DENSE_TOOLS and 8 * workload.data.rows * _columns(workload) > MEMORY_BYTES:
        return {"status": "too large"}
    limit = GLMKIT_SECONDS if tool == "glmkit" else limit * workload.patience
    worker = (
        [rscript, HERE / "worker.R"] if tool in R_TOOLS else [sys.executable, HERE / "worker.py"]
    )
    model = workload.full_model()
    with tempfile.TemporaryDirectory() as scratch:
        job, heartbeat, results, log = (Path(scratch, n) for n in ["job", "beat", "results", "log"])
        description = {
            "tool": tool,
            "task": workload.task,
            "model": asdict(model) | ({"formula": model.formula} if tool in R_TOOLS else {}),
            "data": data,
            "warm_up": warm_up,
            "budget": BUDGET,
            "heartbeat": heartbeat,
            "results": results,
            "tools_folder": HERE / "tools",
        }
        job.write_text(json.dumps(description, default=str))
        results.touch()
        status = _supervise([*worker, job], log, heartbeat, limit)
        if status == "failed":
            return {"status": status, "log": log.read_text()[-1500:]}
        ways = [json.loads(line) for line in results.read_text().splitlines()]
    return min(ways, key=lambda way: way["seconds"], default={"status": status})


def _columns(workload: Workload) -> int:
    model = workload.full_model()
    return workload.data.columns if model.factors else 1 + len(model.numbers)


def _supervise(command: list, log: Path, heartbeat: Path, limit: float) -> str | None:
    """Run the worker, which touches `heartbeat` before each timed run; say what went wrong."""
    with log.open("w") as errors:
        process = subprocess.Popen(
            command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=errors, process_group=0
        )
    started, watched = time.time(), psutil.Process(process.pid)
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return "failed" if process.wait(0.2) else None
            if watched.memory_info().rss > MEMORY_BYTES:
                return "too large"
            if heartbeat.exists():
                if time.time() - heartbeat.stat().st_mtime > limit:
                    return f"> {limit:g} s"
            elif time.time() - started > max(limit, SET_UP_SECONDS):
                return "stuck in set-up"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the worker's own group, with its children
        process.wait()

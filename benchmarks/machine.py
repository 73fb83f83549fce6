"""The hardware and the versions that a run was made with."""

import platform
import re
import subprocess
from importlib.metadata import distributions
from pathlib import Path

import psutil

from launch import R_TOOLS

LIBRARIES = {"numpy", "scipy", "pandas", "polars", "pyarrow", "dask"}
R_VERSIONS = """
cat("R", format(getRversion()), "with", basename(extSoftVersion()[["BLAS"]]))
for (name in commandArgs(TRUE)) if (nzchar(system.file(package = name)))
  cat(",", name, format(packageVersion(name)))
"""


def hardware() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(psutil.Process().cpu_affinity())
    memory = psutil.virtual_memory().total / 2**30
    return f"{name[1] if name else platform.machine()}, {cores} cores, {memory:.0f} GiB"


def versions(tools: set[str], rscript: str) -> str:
    wanted = tools | LIBRARIES
    found = {f"{each.name} {each.version}" for each in distributions() if each.name in wanted}
    parts = [f"Python {platform.python_version()}", *sorted(found)]
    if tools & R_TOOLS:
        command = [rscript, "-e", R_VERSIONS, *sorted(tools & R_TOOLS), "sandwich"]
        parts.append(subprocess.check_output(command, text=True))
    return ", ".join(parts)

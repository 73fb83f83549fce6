"""Time glmkit beside its peers, check that the answers agree, and print a Markdown table."""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from pathlib import Path

import agreement
import launch
import machine
import storage
import table
from workload import Workload

SUITES = [
    "core",
    "hard",
    "inference",
    "lasso",
    "lecture",
    "mixed",
    "ordinal",
    "panels",
    "resampling",
    "robust",
    "scale",
    "smooths",
    "wide",
    "zeros",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    add("-k", default="", metavar="TEXT", help="only workloads whose name holds this text")
    add("--tools", type=lambda text: text.split(","), metavar="A,B", help="only these tools")
    add("--scale", type=float, default=1, help="share of the rows to use, up to 1")
    add("--limit", type=float, default=20, metavar="SECONDS", help="for one run of a peer")
    add("--json", type=Path, metavar="FILE", help="also save the results here")
    add("--rscript", default="Rscript", metavar="PATH", help="R's Rscript program")
    return parser.parse_args()


def chosen_tools(workload: Workload, options: argparse.Namespace) -> list[str]:
    return [tool for tool in ["glmkit", *workload.peers] if tool in (options.tools or [tool])]


def chosen_workloads(options: argparse.Namespace) -> list[tuple[str, Workload]]:
    return [
        (suite, replace(each, data=each.data.resized(round(each.data.rows * options.scale))))
        for suite in options.suites
        for each in import_module(f"suites.{suite}").WORKLOADS
        if options.k.lower() in each.name.lower() and chosen_tools(each, options)
    ]


def run_workload(workload: Workload, folder: Path, options: argparse.Namespace) -> dict:
    """Each tool's result, checked against the first that finishes: glmkit, unless left out."""
    results, reference = {}, None
    for tool in chosen_tools(workload, options):
        result = results[tool] = launch.measure(
            tool, workload, folder / "data", folder / "warm_up", options.limit, options.rscript
        )
        outcome = result.get("status") or table.duration(result["seconds"])
        print(f"{workload.name}: {tool} {outcome}", result.get("log", ""), file=sys.stderr)
        if answer := result.pop("answer", None):
            if reference:
                result["agreement"] = agreement.compare(answer, reference, workload.tolerance)
            reference = reference or answer
    return {
        "name": workload.name,
        "large": workload.large,
        "memory": workload.memory,
        "tools": results,
    }


def is_sound(result: dict) -> bool:
    check = result.get("agreement")
    return result.get("status") != "failed" and (not check or check["agrees"])


def main() -> None:
    options = parse_arguments()
    workloads = chosen_workloads(options)
    tools = {tool for _, workload in workloads for tool in chosen_tools(workload, options)}
    if not workloads:
        sys.exit("No workload matches.")
    if unknown := set(options.tools or ()) - tools:
        sys.exit(f"No chosen workload runs {', '.join(sorted(unknown))}.")
    if tools & launch.R_TOOLS and not shutil.which(options.rscript):
        sys.exit("Rscript was not found: give --rscript, or leave R's tools out with --tools.")

    run = {
        "hardware": machine.hardware(),
        "versions": machine.versions(tools, options.rscript),
        "scale": options.scale,
        "rows": [],
    }
    for data, group in groupby(workloads, key=lambda pair: pair[1].data):
        with tempfile.TemporaryDirectory(prefix="glmkit-benchmark-") as folder:
            storage.write(data, Path(folder, "data"))
            storage.write(data.resized(0), Path(folder, "warm_up"))
            for suite, workload in group:
                run["rows"].append({"suite": suite} | run_workload(workload, Path(folder), options))
                if options.json:
                    options.json.write_text(json.dumps(run, indent=1) + "\n")
    print(table.render(run))
    if not all(is_sound(result) for row in run["rows"] for result in row["tools"].values()):
        sys.exit("A tool failed or the answers differ.")


if __name__ == "__main__":
    main()

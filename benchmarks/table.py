"""A run's results as Markdown. `python benchmarks/table.py FILE.json` prints a saved run."""

import json
import statistics
import sys
from pathlib import Path

from tabulate import tabulate

HEADINGS = ["workload", "glmkit", "fastest peer", "ratio", "memory", "leanest peer", "agreement"]
GAPS = {"coefficients": "{:.0e} SE", "errors": "SEs {:.0e}", "values": "{:.0e}"}


def finished_peers(row: dict) -> dict[str, dict]:
    return {tool: r for tool, r in row["tools"].items() if tool != "glmkit" and "seconds" in r}


def best_peer(row: dict, measure: str = "seconds") -> str | None:
    peers = finished_peers(row)
    return min(peers, key=lambda tool: peers[tool][measure], default=None)


def ratio(row: dict) -> float | None:
    """The fastest peer's time over glmkit's: above 1, glmkit is faster."""
    peer, ours = best_peer(row), row["tools"].get("glmkit", {})
    return row["tools"][peer]["seconds"] / ours["seconds"] if peer and "seconds" in ours else None


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def render(run: dict) -> str:
    sections = []
    for suite in dict.fromkeys(row["suite"] for row in run["rows"]):
        sections += [f"## {suite}", *_suite([row for row in run["rows"] if row["suite"] == suite])]
    if run["scale"] != 1:
        sections.append(f"Run at {run['scale']:g} of the stated rows.")
    return "\n\n".join(
        [*sections, f"Hardware: {run['hardware']}.", f"Versions: {run['versions']}."]
    )


def _suite(rows: list[dict]) -> list[str]:
    results = [(tool, result) for row in rows for tool, result in row["tools"].items()]
    peers = list(dict.fromkeys(tool for tool, _ in results if tool != "glmkit"))
    notes = list(dict.fromkeys(result["note"] for _, result in results if result.get("note")))
    sections = [_markdown([_headline(row, notes) for row in rows], HEADINGS)]
    if ratios := [ratio(row) for row in rows if row["large"] and ratio(row)]:
        mean = statistics.geometric_mean(ratios)
        sections.append(
            f"Geometric mean of the ratio over {len(ratios)} large workloads: {mean:.2f}x."
        )
    if peers:
        cells = [[row["name"], *(_detail(row, peer, notes) for peer in peers)] for row in rows]
        sections.append(_markdown(cells, ["workload", *peers]))
    if notes:
        sections.append("\n".join(f"- [{i}] {note}" for i, note in enumerate(notes, 1)))
    return sections


def _markdown(cells: list[list[str]], headings: list[str]) -> str:
    return tabulate(cells, headings, tablefmt="github", disable_numparse=True)


def _headline(row: dict, notes: list[str]) -> list[str]:
    tools = row["tools"]
    fastest, leanest = best_peer(row), row["memory"] and best_peer(row, row["memory"])
    return [
        row["name"],
        _time(tools.get("glmkit", {}), notes),
        f"{fastest} {_time(tools[fastest], notes)}" if fastest else "",
        f"{ratio(row):.2f}x" if ratio(row) else "",
        _memory(row, "glmkit"),
        f"{leanest} {_memory(row, leanest)}" if leanest else "",
        _agreement(tools),
    ]


def _detail(row: dict, tool: str, notes: list[str]) -> str:
    return ", ".join(filter(None, [_time(row["tools"].get(tool, {}), notes), _memory(row, tool)]))


def _time(result: dict, notes: list[str]) -> str:
    if "seconds" not in result:
        return result.get("status", "")
    mark = f" [{notes.index(result['note']) + 1}]" if result["note"] else ""
    return duration(result["seconds"]) + mark


def _memory(row: dict, tool: str) -> str:
    size = row["tools"].get(tool, {}).get(row["memory"])
    if size is None:
        return ""
    return f"{size / 1e6:,.0f} MB" + (" in all" if row["memory"] == "total" else "")


def _agreement(tools: dict[str, dict]) -> str:
    checks = {
        tool: result["agreement"] for tool, result in tools.items() if result.get("agreement")
    }
    if differing := [f"{tool} ({_gaps([c])})" for tool, c in checks.items() if not c["agrees"]]:
        return "DIFFERS: " + "; ".join(differing)
    return _gaps(list(checks.values()))


def _gaps(checks: list[dict]) -> str:
    parts = [f"names {' '.join(check['unmatched'])}" for check in checks if "unmatched" in check]
    for kind, text in GAPS.items():
        if gaps := [check[kind] for check in checks if kind in check]:
            parts.append(text.format(max(gaps)))
    return ", ".join(parts)


if __name__ == "__main__":
    print(render(json.loads(Path(sys.argv[1]).read_text())))

"""Whether two tools gave the same answer."""

import re

import numpy as np

COEFFICIENT_TOLERANCE = 0.01  # in standard errors
ERROR_TOLERANCE = 1e-3  # relative


def compare(answer: dict, reference: dict, tolerance: float) -> dict | None:
    """The largest gaps between two answers, and whether they are small enough.

    None when the task, such as drawing a plot, has no numbers to compare.
    """
    if not answer["values"] and not reference["values"]:
        return None
    ours, theirs = _by_name(reference), _by_name(answer)
    # A peer that absorbs factors has fewer names; any other difference is a different model.
    same_names = theirs.keys() <= ours.keys() if answer["names"] else theirs.keys() == ours.keys()
    if not theirs or not same_names:
        return {"agrees": False, "unmatched": sorted(theirs.keys() ^ ours.keys())[:5]}
    values, errors = np.array([ours[name] for name in theirs]).T
    peer_values, peer_errors = np.array(list(theirs.values())).T

    if not np.isfinite(errors).any():
        gap = _largest(peer_values, values, np.nanmax(np.abs(values)))
        return {"agrees": gap <= tolerance, "values": gap}
    gaps = {"coefficients": _largest(peer_values, values, errors)}
    if answer["errors"]:
        gaps["errors"] = _largest(peer_errors, errors, errors)
    agrees = gaps["coefficients"] <= COEFFICIENT_TOLERANCE
    return {"agrees": agrees and gaps.get("errors", 0) <= ERROR_TOLERANCE, **gaps}


def _largest(a: np.ndarray, b: np.ndarray, unit: np.ndarray | float) -> float:
    """Missing on both sides is agreement; missing on one is an infinite gap."""
    gaps = np.where(np.isnan(a) & np.isnan(b), 0, np.abs(a - b) / unit)
    return float(np.where(np.isnan(gaps), np.inf, gaps).max())


def _by_name(answer: dict) -> dict[str, tuple[float, float]]:
    values = np.array(answer["values"], float)
    errors = np.array(answer["errors"] or [None] * len(values), float)
    names = map(_common_name, answer["names"] or map(str, range(len(values))))
    return dict(zip(names, zip(values, errors, strict=True), strict=True))


def _common_name(name: str) -> str:
    """One spelling for `(Intercept)` and `intercept`, or `x:f[T.b]` and `fb:x`."""
    return ":".join(sorted(re.sub(r"\[T\.|[][() ]", "", name).lower().split(":")))

"""Data on disk: raw columns that Python and R both read without a further package, or Parquet."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data import Flights, Simulated

PIECE_ROWS = 500_000


def write(data: Simulated | Flights, folder: Path) -> None:
    folder.mkdir()
    if data.parquet:
        for piece, start in enumerate(range(0, data.rows, PIECE_ROWS)):
            frame = replace(data, rows=min(PIECE_ROWS, data.rows - start)).frame(piece)
            frame.to_parquet(folder / f"{piece:04}.parquet", index=False)
        return
    columns = []
    for name, column in data.frame().items():
        if pd.api.types.is_numeric_dtype(column):
            column.to_numpy(float).tofile(folder / name)
            columns.append({"name": name, "kind": "number"})
        else:
            factor = pd.Categorical(column)
            factor.codes.astype(np.int32).tofile(folder / name)
            kind = "factor" if column.dtype == "category" else "text"
            columns.append({"name": name, "kind": kind, "levels": list(factor.categories)})
    (folder / "columns.json").write_text(json.dumps(columns))


def read(folder: Path) -> pd.DataFrame | Path:
    """The frame; Parquet stays on disk, since reading it is part of the job."""
    if any(folder.glob("*.parquet")):
        return folder
    columns = json.loads((folder / "columns.json").read_text())
    return pd.DataFrame({column["name"]: _read_column(folder, **column) for column in columns})


def _read_column(folder: Path, name: str, kind: str, levels: list[str] | None = None) -> object:
    if kind == "number":
        return np.fromfile(folder / name)
    factor = pd.Categorical.from_codes(np.fromfile(folder / name, np.int32), levels)
    return factor if kind == "factor" else pd.Series(factor).astype(str)

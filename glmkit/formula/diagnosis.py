"""Names the cause when a file has reached us garbled."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import combinations, islice
from typing import TYPE_CHECKING

from glmkit.errors import DataError, FormulaError, LookalikeWarning, listing, suggestion, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Name
from glmkit.formula.values import Factor, Level

if TYPE_CHECKING:
    from glmkit.formula.frames import Data

_SAMPLE = 200  # levels looked at
_MANY = 10  # more distinct numbers than this are no longer a short list of codes

_DIGITS = r"(?:\d{1,3}(?:[,.' \xa0\u202f]\d{2,3})*[,.' \xa0\u202f]\d{3}|\d+)"
_NUMBER = re.compile(
    rf"[-+\u2212(]?(?:R?[$€£¥₹]\s?)?-?(?:{_DIGITS}(?:[.,]\d+)?|[.,]\d+)"
    r"(?:e[-+]\d+|(?<=[.,]\d)e\d+)?\s?[%$€£¥₹]?\)?",
    re.IGNORECASE,
)
_INTEGER = re.compile(r"[-+]?\d+")
_WITH_UNIT = re.compile(r"-?\d+[.,]\d+\s?[^\W\d][\w/]{0,5}|-?\d+[.,]\d+\s?°[CF]?")
# Leading zeros, or dots that do not part thousands: postcodes, versions, dates, addresses.
_CODE = re.compile(r"0\d|\d+\.\d{1,2}\.\d|\d+(?:\.\d+){3}$")
_MARKERS = {"na", "n/a", "n.a.", "n.a", "nan", "null", "none", "nil", "missing", "unknown", "nd"}
_MARKERS |= {"n.d.", "<na>", "#n/a", "#value!", "#div/0!", "#null!", "#num!", "#ref!", "\\n"}

_STRAYS = ".,;: "  # at the end of a label; + and - are signs, and ' and * mark variants
_JOINS = re.compile(r"(?<=[^\W\d_]{2})[ _-]+(?=[^\W\d_]{2})")
_WORD = re.compile(r"[^\W\d_]{3}")
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1+[ /;]?)+")

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}
_BYTE_ORDER_MARKS = ("\ufeff", "ï»¿")
_PLACEHOLDER = re.compile(r"Unnamed: \d+|_duplicated_\d+|")


def check_not_measurements(factor: Factor, name: str, needs_numbers: bool = False) -> None:
    """Refuse text that is plainly numbers which failed to parse, and so would get a level each."""
    if found := _measurements(factor.levels):
        problem, option = found
        reading = f" (see {option} in pandas.read_csv)" if option else ""
        if needs_numbers:
            raise DataError(
                f"{name} is text, but it holds {problem}. Convert it to numbers{reading}."
            )
        raise DataError(
            f"{name} is text, but it holds {problem}, so each value would become a level. "
            f"Convert it to numbers{reading}, or write factor({name}) if levels are meant."
        )


def _measurements(levels: Sequence[Level]) -> tuple[str, str] | None:
    """What kind of numbers the text holds, and the option of `read_csv` that would read them."""
    sample = [str(level).strip() for level in levels[:: len(levels) // _SAMPLE + 1]]
    numeric = [text for text in sample if text[:1].isdigit() or _is_number(text)]
    if len(numeric) < 2 or any(map(_CODE.match, numeric)):
        return None
    units = [text for text in numeric if _WITH_UNIT.fullmatch(text)]
    numbers = [text for text in numeric if _is_number(text)]
    if len(units) > _MANY and len(units) > len(sample) / 2:
        return f"numbers with a unit, such as {units[0]!r}", ""
    words = sum(not _is_number(text) and not _is_marker(text) for text in sample)
    if len(numbers) < 2 or words * _MANY > len(numbers):
        return None

    formatted = [text for text in numbers if not _INTEGER.fullmatch(text)]
    if not formatted and (len(numbers) <= _MANY or _are_postcodes(numbers)):
        return None
    strays = [text for text in map(str, levels) if not _is_number(text.strip())]
    if not formatted or (words and len(formatted) <= words):
        strays = [text for text in strays if _is_marker(text.strip())]
        if not strays:
            return None
    if strays:
        shown = listing((repr(text[:40]) for text in strays), 3)
        example = (formatted or numbers)[0]
        return f"numbers such as {example!r} mixed with {shown}", "na_values"
    example = next((text for text in formatted if "," in text), formatted[0])
    if "," in example:
        problem = f"numbers written with a comma, such as {example!r}"
        return problem, "decimal=',' or thousands=','"
    return f"numbers such as {example!r}", ""


def _is_number(text: str) -> bool:
    return len(text) < 40 and bool(_NUMBER.fullmatch(text))


def _is_marker(text: str) -> bool:
    """Whether this is one of the ways in which people write 'missing'."""
    return text.lower() in _MARKERS or not text.strip("-\u2013\u2014.?*_/:")


def _are_postcodes(numbers: list[str]) -> bool:
    """Long, all of one width, and not rounded as amounts are."""
    widths, rounded = set(map(len, numbers)), sum(text.endswith("0") for text in numbers)
    return len(widths) == 1 and min(widths) >= 5 and rounded <= len(numbers) / 2


def warn_of_lookalikes(factor: Factor, name: str) -> None:
    """Warn of two text levels that look like one label typed twice. They stay apart, as in R."""
    groups: dict[str, list[str]] = {}
    for level in map(str, factor.levels):
        groups.setdefault(_unpunctuated(level).casefold(), []).append(level)
    if len(groups) == len(factor.levels):
        return
    for twins in groups.values():
        for one, other in combinations(twins[:_MANY], 2):
            if difference := _slip(one, other, groups):
                warn(
                    f"{name} has both {one!a} and {other!a}, which differ only in {difference} "
                    f"and are fitted as two levels. Clean the column, or write factor({name}) if "
                    "that is meant.",
                    LookalikeWarning,
                )
                return


def _as_printed(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).replace("\u200b", "").split())


def _unpunctuated(level: str) -> str:
    if level.isascii() and level.isalnum():
        return level
    text = _as_printed(level)
    return _JOINS.sub(" ", text.rstrip(_STRAYS) or text)


def _slip(one: str, other: str, groups: dict[str, list[str]]) -> str:
    """How two spellings of a label differ, or nothing if that may well be meant."""
    if _as_printed(one) == _as_printed(other):
        return "spaces or encoding"
    one, other = _unpunctuated(one), _unpunctuated(other)
    if one == other:
        return "punctuation"
    key = one.casefold()
    # Case tells apart single letters, genotypes such as Aa and AA, and symbols such as Co and CO.
    is_word = _WORD.search(key) or key == "no" or (key[1:].isalpha() and key in (one, other))
    if not is_word or _GENOTYPE.fullmatch(key):
        return ""
    sample = list(islice(groups.values(), _SAMPLE))
    levels = [level for twins in sample for level in twins]
    if sum(map(_has_inner_capitals, levels)) > max(1, len(levels) / 3):
        return ""
    # Where the other levels start in either case, a first capital is no sign of a slip.
    initials = {
        twins[0][:1].isupper() for twins in sample if len(twins) == 1 and twins[0][:1].isalpha()
    }
    return "" if one[1:] == other[1:] and len(initials) == 2 else "case"


def _has_inner_capitals(level: str) -> bool:
    """As random IDs and haplotypes have, and words do not."""
    return level not in (level.lower(), level.upper(), level.title(), level.capitalize())


def unknown_name(name: str, data: Data) -> FormulaError:
    """The error for a name that the data lacks, with the likeliest cause."""
    if data.rows is None:
        return FormulaError(f"There is no variable {name!r}.{_near_miss(name, data.names)}")
    cause = _garbled_header(name, data) or _near_miss(name, data.names)
    columns = f" Its columns are {listing((repr(c[:40]) for c in data.names), 10)}."
    return FormulaError(f"The data has no column {name!r}.{cause or columns * bool(data.names)}")


def _near_miss(name: str, columns: list[str]) -> str:
    for column in columns:
        if column.startswith(_BYTE_ORDER_MARKS) and column.lstrip("\ufeffï»¿").strip(' "') == name:
            return (
                f" There is {column!r}, which starts with a byte order mark (BOM): "
                "read the file with encoding='utf-8-sig'."
            )
        if column.strip().strip("\"'\u200b") == name:
            extra = "a space" if column != column.strip() else "extra characters"
            return (
                f" There is {column!r}, with {extra} in the header: strip the column names, "
                f"or write {deparse(Name(column))}."
            )
    if (column := name.partition(".")[2]) and column in columns:
        return f" Name the column alone: {deparse(Name(column))}."
    return suggestion(name[:200], (column for column in columns if len(column) <= 200))


def _garbled_header(name: str, data: Data) -> str:
    columns = data.names
    for separator, plural in _SEPARATORS.items():
        for column in columns:
            fields = [field.strip(" \"'\ufeff") for field in column.split(separator)]
            if len(fields) > 1 and (name in fields or (len(columns) == 1 and separator in ";\t")):
                return (
                    f" The header {column[:60]!r} is one column full of {plural}: the file was "
                    f"read with the wrong separator. Read it with sep={separator!r}."
                )
    if data.index is not None and name in data.index.names:
        return " It is in the frame's index: call reset_index() first."
    cells = [cell.strip() for cell in data.first_cells()]
    unnamed = sum(bool(_PLACEHOLDER.fullmatch(column)) for column in columns)
    if name in cells or (unnamed > 1 and unnamed >= len(columns) - 1):
        return (
            " The real header seems to be among the first rows: a title row was read as the "
            "header, or none was read. See skiprows and header in pandas.read_csv."
        )
    if len(columns) == 1 and name in columns[0].split() and len(columns[0].split()) > 2:
        return f" Its one column is {columns[0][:60]!r}: check the separator, such as sep=r'\\s+'."
    return ""

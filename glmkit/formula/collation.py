"""The order and the labels of a factor's levels, as R gives them in an en_US locale."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from glmkit.formula.values import Level

WORTH_SORTING = 50_000  # levels on reading; more are IDs, which `Levels` sorts only if need be

# The Unicode collation order compares base characters first, then accents, then case.
_SPACES = "\t\n\v\f\r\x85\u2028\u2029 "
_PUNCTUATION = "_-\u2010\u2012\u2013\u2014\u2015,;:!¡?¿.·'\u2018\u2019"
_PUNCTUATION += '\u201a\u2039\u203a"“”„«»()[]{}§¶@*/\\&#%‰†‡•'
_SYMBOLS = "`\xb4^¯¨\xb8°©®←→↑↓+±÷\xd7<=>¬|¦~\u2212\u2044√∞≈≤≥"
_CURRENCIES = "¤¢$£¥₩€₹₽"
_ALPHANUMERIC = "0123456789abcdefgh" + "i\u0131jklmnŋopqrstuvwxyzþ"
_ACCENTS = (
    "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
    "\u0309\u030f\u0311\u031b\u0323\u0326"
)
# Letters that Unicode does not decompose, though they sort as a letter with a mark or as two.
_SPELLED_OUT = {"ø": "o\u0338", "ł": "l\u0335", "đ": "d\u0335", "ħ": "h\u0335", "ð": "d\u036f"}
_SPELLED_OUT |= {"æ": "a\u036fe", "œ": "o\u036fe", "ß": "s\u036fs", "ς": "\u03c3"}

_ORDER = _SPACES + _PUNCTUATION + _SYMBOLS + "\0" + _CURRENCIES + _ALPHANUMERIC
_OTHER_SYMBOL = _ORDER.index("\0")
_RANK = {character: rank for rank, character in enumerate(_ORDER) if character != "\0"}
_ASCII_RANKS = bytes(_RANK.get(chr(code).lower(), 0) for code in range(128)).ljust(256, b"\0")


def sort_levels(levels: Sequence[Level]) -> list[int]:
    """The positions of the levels in sorted order: text alphabetically, numbers by size."""
    keys: Sequence[Any] = levels
    texts = [level for level in levels if isinstance(level, str)]
    if texts:
        if len(texts) < len(levels):
            texts = [level_label(level) for level in levels]
        joined = "".join(texts)
        plain = joined.isascii() and joined.isprintable()
        keys = list(map(_ascii_key if plain else _unicode_key, texts))
    return sorted(range(len(keys)), key=keys.__getitem__)


def level_label(level: Level) -> str:
    """R's as.character: 15 significant digits, in the shorter of fixed and scientific form."""
    if isinstance(level, str):
        return level
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, int | np.integer):
        return str(level)
    if not math.isfinite(level):
        return "NaN" if math.isnan(level) else "Inf" if level > 0 else "-Inf"
    mantissa, _, exponent = f"{level + 0.0:.14e}".partition("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed, scientific = f"{level + 0.0:.{decimals}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def _ascii_key(text: str) -> bytes:
    raw = text.encode()
    return raw.translate(_ASCII_RANKS) + b"\0" + raw.swapcase()


def _unicode_key(text: str) -> tuple[str, ...]:
    return (*map("".join, zip(*map(_weights, text), ("", "", ""), strict=True)), text)


@lru_cache(maxsize=1 << 16)
def _weights(character: str) -> tuple[str, str, str]:
    """What a character adds to the keys for base characters, accents and case."""
    decomposed = character if character in _RANK else unicodedata.normalize("NFKD", character)
    variant = decomposed != unicodedata.normalize("NFD", character)
    bases = accents = cases = ""
    for original in decomposed:
        case = chr(1 + (2 if variant else 0) + original.isupper())
        for part in _SPELLED_OUT.get(original.lower(), original.lower()):
            category = unicodedata.category(part)
            if unicodedata.combining(part):
                accents += chr(2 + _ACCENTS.index(part)) if part in _ACCENTS else part
            elif part in _RANK or category not in ("Cc", "Cf"):
                bases += _base_weight(part, category)
                accents += "\1"
                cases += case
    return bases, accents, cases


def _base_weight(character: str, category: str) -> str:
    if category == "Nd":
        character = str(unicodedata.digit(character))
    if character in _RANK:
        return chr(_RANK[character])
    return chr(_OTHER_SYMBOL if category[0] in "PS" else len(_ORDER)) + character

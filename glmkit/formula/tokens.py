"""The words of R's syntax, and errors that point at one."""

import re
import sys
import unicodedata
from typing import NamedTuple

from glmkit.errors import FormulaError, LimitError

MAX_TOKENS = 60_000  # names, numbers, operators and brackets

ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))

# Beyond ASCII the pattern takes too much (it must take combining marks); `is_word` has the say.
_WORD = r"(?:[\w.]|[^\x00-\x7f\s])++"
_TOKEN = re.compile(
    rf"""(?:\s|\#[^\n]*)*+(?:
        (?P<number>(?:0[xX][0-9a-fA-F]{{1,64}}
            |(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)L?)
      | (?P<name>{_WORD}(?::::?{_WORD})?)
      | (?P<quoted>`(?:[^`\\]|\\.)*+`)
      | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
      | (?P<symbol>%[^%\s]{{0,40}}%|\*\*|[=!<>]=|&&|\|\||.)
      | (?P<end>\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}"
    r"|[uU]\{[0-9a-fA-F]{1,8}\})|(.))",
    re.DOTALL,
)
# What word processors and web pages put in place of R's own characters.
_TYPESET = {
    '"': "\u201c\u201d\u201e\u00ab\u00bb",
    "'": "\u2018\u2019\u201a\u00b4",
    "-": "\u2010\u2011\u2013\u2014\u2212",
    "~": "\u02dc\u223c\uff5e",
    "*": "\u00d7\u2217",
    "^": "\u02c6",
    "<=": "\u2264",
    ">=": "\u2265",
    "!=": "\u2260",
}
_CONTEXT = 40  # characters shown on each side of an error


class Token(NamedTuple):
    kind: str  # number, name, text, symbol or end
    value: str  # without quotes or escapes
    start: int


def tokenize(text: str) -> list[Token]:
    """The tokens of the text, the last of which is its end."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        value, start = match[kind], match.start(kind)
        if kind == "end":
            break
        if len(tokens) == MAX_TOKENS:
            raise LimitError(
                f"The formula is past the limit of {MAX_TOKENS:,} names, numbers and operators. "
                "Use . or a matrix variable for many columns."
            )
        if kind == "name" and not is_word(value.replace(":", ".")):
            place = next(
                i for i, c in enumerate(value) if c != ":" and not is_word("a" * (i > 0) + c)
            )
            raise syntax_error(text, start + place, _stray(value[place]))
        if kind in ("quoted", "text"):
            value = _ESCAPE.sub(_unescape, value[1:-1])
            if kind == "quoted" and not value:
                raise syntax_error(text, start, "A name cannot be empty.")
        elif kind == "symbol" and value in ("'", '"', "`"):
            raise syntax_error(text, start, f"This {value} is never closed.")
        elif value == "**":
            value = "^"
        tokens.append(Token("name" if kind == "quoted" else kind, value, start))
    return [*tokens, Token("end", "", len(text.rstrip()))]


def _stray(character: str) -> str:
    for plain, lookalikes in _TYPESET.items():
        if character in lookalikes:
            kind = "straight quote" if plain in "\"'" else "plain"
            return f"Unexpected {character!r}. Type the {kind} {plain} in its place."
    if unicodedata.category(character) == "Cf":
        return f"Unexpected {character!r}, which is invisible. Delete it."
    power = "A power is written as in I(x^2). " * (character in "\u00b2\u00b3")
    return f"Unexpected {character!r}. {power}A name that holds it needs `backticks`."


def is_word(text: str) -> bool:
    """Whether the text is all letters, digits, dots and underscores, with no digit first."""
    return text.replace(".", "_").isidentifier()


def syntax_error(text: str, place: int, problem: str) -> FormulaError:
    """The problem, and under it the line of text with a caret at the place."""
    before = text[:place].rpartition("\n")[2]
    after = text[place:].partition("\n")[0]
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    line = "".join(c if c.isprintable() else " " for c in before + after)
    return FormulaError(f"{problem}\n    {line}\n    {' ' * len(before)}^")


def _unescape(match: re.Match[str]) -> str:
    octal, hexadecimal, letter = match.groups()
    if letter:
        return ESCAPES.get(letter, letter if letter in "\\'\"` " else match[0])
    code = int(octal, 8) if octal else int(hexadecimal[1:].strip("{}"), 16)
    return chr(code) if code <= sys.maxunicode else match[0]

"""A tree as the text that R would print, which is also a term's label."""

import re

from glmkit.formula.collation import level_label
from glmkit.formula.syntax import Call, Name, Node, Number, Text, is_sum, precedence, summands
from glmkit.formula.tokens import ESCAPES, is_word

_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_ESCAPED = {character: "\\" + letter for letter, character in ESCAPES.items()} | {"\\": "\\\\"}
_BAD_START = re.compile(r"_|\.[0-9]")
_CODING = re.compile(r"(?:stats|MASS)::contr\.\w+")


def deparse(node: Node) -> str:
    """R's text for a tree, on one line."""
    if isinstance(node, Name):
        return node.name if _CODING.fullmatch(node.name) else _name(node.name)
    if isinstance(node, Number):
        return f"{node.value:.0f}L" if node.integer else level_label(float(node.value))
    if isinstance(node, Text):
        return _quote(node.value, '"')
    if is_sum(node):
        (_, first), *rest = summands(node)
        return deparse(first) + "".join(f" {sign} {deparse(part)}" for sign, part in rest)
    function, args = node.function, node.args
    if function == "(":
        return f"({deparse(args[0])})"
    if function == "[":
        return f"{deparse(args[0])}[{', '.join(_arguments(node)[1:])}]"
    if function == "[[":
        return f"{deparse(args[0])}[[{', '.join(map(deparse, args[1:]))}]]"
    if function == "$" and isinstance(args[1], Text):
        return f"{deparse(args[0])}${_name(args[1].value)}"
    if not precedence(function, len(args)):
        name = "::".join(map(_name, function.split("::"))) if ":::" not in function else function
        return f"{name}({', '.join(_arguments(node))})"
    if len(args) == 1:
        return function + deparse(args[0])
    return (function if function in _UNSPACED else f" {function} ").join(map(deparse, args))


def _arguments(node: Call) -> list[str]:
    pairs = zip(node.keywords, map(deparse, node.args), strict=True)
    return [f"{_name(keyword)} = {text}" if keyword else text for keyword, text in pairs]


def _name(name: str) -> str:
    plain = is_word(name) and name not in _RESERVED and not _BAD_START.match(name)
    return name if plain or not name else _quote(name, "`")


def _quote(text: str, mark: str) -> str:
    return mark + "".join("\\" + c if c == mark else _escape(c) for c in text) + mark


def _escape(character: str) -> str:
    code = ord(character)
    if character in _ESCAPED:
        return _ESCAPED[character]
    if code < 0x20 or code == 0x7F:
        return f"\\{code:03o}"
    unprintable = 0x80 <= code < 0xA0 or 0xD800 <= code < 0xE000
    return f"\\u{code:04x}" if unprintable else character

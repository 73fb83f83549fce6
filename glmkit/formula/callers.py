"""The variables that the user's code can see at the line where it called glmkit."""

from inspect import CO_OPTIMIZED, getattr_static, unwrap
from types import CodeType, FrameType
from typing import Any

from glmkit.errors import caller


def visible_variables() -> tuple[dict[str, Any], set[str]]:
    """The variables by Python's own scopes, and the names whose values cannot be told.

    A comprehension, lambda or nested function captures only the variables that its code names,
    and a formula is text. So the others are read from the enclosing functions on the stack.
    """
    frame = caller()[0]
    visible, hidden = dict(frame.f_locals), set[str]()
    while "<" in frame.f_code.co_qualname.rpartition(".")[0]:
        outer, between = _enclosing(frame)
        if outer is None and not (between := _written_in(frame)):
            # Nothing is known of the enclosing function, so it may hide any global.
            return visible, (hidden | frame.f_globals.keys()) - visible.keys()
        for code in filter(_is_function, between):
            hidden.update(code.co_varnames, code.co_cellvars)
        if outer is None:
            break
        frame = outer
        if _is_function(frame.f_code):
            visible = _without(hidden, frame.f_locals) | visible
    visible = (_without(hidden, frame.f_globals) if hidden else frame.f_globals) | visible
    return visible, {name for name in hidden if name not in visible}


def _enclosing(frame: FrameType) -> tuple[FrameType | None, list[CodeType]]:
    """The running frame whose code holds this one's, and the scopes between the two."""
    outer = frame.f_back
    while outer is not None:
        is_same_module = outer.f_globals is frame.f_globals
        if is_same_module and (between := _nesting(outer.f_code, frame.f_code)) is not None:
            return outer, between
        outer = outer.f_back
    return None, []


def _written_in(frame: FrameType) -> list[CodeType]:
    """The scopes around a frame's code, found by name if they have returned or run elsewhere."""
    first, *rest = frame.f_code.co_qualname.partition(".<locals>")[0].split(".")
    owner: Any = frame.f_globals.get(first)
    for name in rest:
        owner = getattr_static(owner, name, None)
    code = getattr(unwrap(owner), "__code__", None)
    if isinstance(code, CodeType) and (between := _nesting(code, frame.f_code)) is not None:
        return [code, *between]
    return []


def _nesting(outer: CodeType, inner: CodeType) -> list[CodeType] | None:
    for code in outer.co_consts:
        if code is inner:
            return []
        if isinstance(code, CodeType) and (between := _nesting(code, inner)) is not None:
            return [code, *between]
    return None


def _is_function(code: CodeType) -> bool:
    """A class's variables are not seen by the code inside it, and a module's are the globals."""
    return bool(code.co_flags & CO_OPTIMIZED)


def _without(names: set[str], variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in dict(variables).items() if name not in names}

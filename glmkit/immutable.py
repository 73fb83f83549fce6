"""Objects that never change once they are made."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """A dataclass whose attributes are set only while it is made, and by `cached`.

    A frozen one is slow to define and to fill, which a small fit would feel. So mypy refuses any
    other write, and tests/test_immutable.py runs the models with these classes frozen.
    """
    return dataclass(eq=False, repr=False)(cls)


def fields_of(record: Any) -> dict[str, Any]:
    """As `dataclasses.asdict`, but with no copies."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


class cached(Generic[T]):
    """`functools.cached_property` without Python 3.11's lock, which all instances share.

    It sets an attribute, so a truly frozen dataclass needs the original.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        setattr(instance, self._name, value)
        return value

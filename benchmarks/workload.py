"""What a workload is, and what a tool hands back for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from data import Flights, Simulated
from panel_data import Panel


@dataclass(frozen=True)
class Model:
    """A model of the column `y`, in parts, because several peers read no formula."""

    family: str
    numbers: Sequence[str]
    factors: Sequence[str]
    terms: Sequence[str] = ()  # further terms in R's syntax, for tools that read a formula
    coding: str = "{}"  # how a factor is written in the formula
    link: str | None = None
    weights: str | None = None
    offset: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def formula(self) -> str:
        factors = map(self.coding.format, self.factors)
        return "y ~ " + " + ".join([*self.numbers, *factors, *self.terms])

    @property
    def panel_formula(self) -> str:
        return f"y ~ {' + '.join(self.numbers)} | {self.options['absorbed']}"


@dataclass(frozen=True)
class Workload:
    """One row of the table. `task` names the function to call in each tool's file."""

    name: str
    data: Simulated | Flights | Panel
    peers: Sequence[str]
    task: str = "fit"
    model: dict[str, Any] = field(default_factory=dict)  # where it differs from y ~ every column
    large: bool = True  # counts towards the geometric mean
    memory: str | None = "extra"  # "extra", "total", or None where it cannot be seen
    patience: float = 1  # multiplies the peers' time limit
    tolerance: float = 1e-3  # for results that have no standard errors

    def full_model(self) -> Model:
        data = self.data
        parts = {"family": data.family, "numbers": data.number_names, "factors": data.factor_names}
        return Model(**parts | self.model)


class Answer(NamedTuple):
    """Numbers to compare between tools: by name if they have names, else by position."""

    values: Any = ()
    errors: Any = None
    names: Any = None


class Way(NamedTuple):
    """One way for a tool to do a task. Only `run` is timed, and the fastest way counts."""

    run: Callable[..., Any]
    read: Callable[[Any], Answer] = lambda answer: answer
    label: str = ""
    note: str = ""  # the part of the job that this way leaves out
    fresh: Callable[[], Any] | None = None  # makes run's argument anew, so no repeat hits a cache


NO_ERRORS = "no standard errors"
ABSORBED = "factors absorbed, so no estimates for their levels"

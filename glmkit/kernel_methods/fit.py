"""What the kernel fits share: how they read a formula, and how they describe their kernel."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from glmkit.classify.classes import check_class_count, positions
from glmkit.classify.fit import Classifier
from glmkit.errors import FormulaError, InputTypeError, OptionError, as_typed, check_flag
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Node, Number, call, parse
from glmkit.formula.terms import Terms, terms_of
from glmkit.immutable import immutable
from glmkit.kernel_methods.codec import read_space, space_facts
from glmkit.kernel_methods.features import Sketch, responses
from glmkit.kernel_methods.space import Space
from glmkit.kernels import Gaussian, Kernel, Points
from glmkit.report.numbers import format_number
from glmkit.report.plots.regions import plot_scores
from glmkit.report.summary import call_section, dropped_section
from glmkit.sources.model_data import ModelData
from glmkit.sources.recipe import Recipe, ResponseKind
from glmkit.sources.response import check_sides
from glmkit.sources.source import Block
from glmkit.sources.text import TextData, text_variable
from glmkit.storage.formulas import read_terms, terms_facts
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@immutable
class Setting:
    """The recipe's formula has lost its intercept and any text term; `terms` is the user's."""

    terms: Terms
    space: Space
    scale: bool
    sketch: Sketch


class Training(NamedTuple):
    """The rows that a kernel method is fitted to."""

    data: ModelData
    setting: Setting
    points: Points
    rows: Block  # with no columns


def read_training(
    request: Request,
    response: ResponseKind,
    kernel: Kernel | None,
    scale: bool,
    rank: int | None,
    seed: int,
    *,
    as_e1071: bool = False,
    penalize_intercept: bool = False,
) -> Training:
    """The rows, with no intercept and a column for every level."""
    kernel = Gaussian() if kernel is None else kernel
    if not isinstance(kernel, Kernel):
        raise InputTypeError(
            "kernel must be an object from glmkit.kernels, such as Gaussian(), Linear() or "
            f"Polynomial(2), not {as_typed(kernel)}."
        )
    scale = check_flag("scale", scale)
    terms = request.terms
    check_sides(Recipe(terms, response))
    is_regression = response in ("numbers", "proportions")
    if terms.offsets and not is_regression:
        offset = deparse(terms.offsets[0])
        raise FormulaError(f"This model has no use for an offset: remove {offset}.")
    if kernel.reads_text:
        # A removed term still leaves out the rows in which it is missing.
        bare = _without(replace(request, contrasts=None), None).encode(response, True)
        text = text_variable(terms, bare)
        encoded: ModelData = TextData.of(_without(request, text).encode(response, True), text)
    else:
        encoded = _without(request, Number(1)).encode(response, every_level=True)
    if response == "classes":
        check_class_count(encoded)
    sketch = Sketch.checked(rank, seed, encoded.rows)
    is_free = (terms.intercept and not penalize_intercept) or not is_regression
    space, points = Space.learn(encoded, kernel, scale, is_free, per_column=as_e1071)
    setting = Setting(terms, space, scale, sketch)
    return Training(encoded, setting, points, responses(encoded.source))


def _without(request: Request, term: Node | None) -> Request:
    """The formula less its intercept and one term, or less all its terms."""
    tree = parse(request.terms.expanded)
    assert isinstance(tree, Call)
    side = call("(", tree.args[-1])
    rest = call("-", call("-", side, side if term is None else term), Number(1))
    return replace(request, terms=terms_of(deparse(call("~", *tree.args[:-1], rest)), list))


def shown_options(scale: bool, rank: int | None, seed: int) -> dict[str, Any]:
    """Those that differ from their defaults, for the call's text."""
    return {"scale": None if scale else False, "rank": rank, "seed": seed or None}


class KernelMethod(Fit):
    """A fit made of a kernel's values."""

    _STREAMS = False

    def __init__(self, call: ModelCall, data: ModelData, state: Any, setting: Setting) -> None:
        super().__init__(call, data, state)
        self._setting = setting

    @property
    def kernel(self) -> Kernel:
        """The kernel, with any width that was chosen from the data."""
        return self._setting.space.kernel

    @property
    def _terms(self) -> Terms:
        return self._setting.terms

    def _facts(self) -> Facts:
        setting, sketch = self._setting, self._setting.sketch
        sizing = {"scale": setting.scale, "rank": sketch.rank, "seed": sketch.seed}
        kernel = space_facts(setting.space) | {"formula": terms_facts(setting.terms)} | sizing
        return super()._facts() | {"kernel": kernel}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        facts, space = record["kernel"], read_space(record["kernel"], data)
        sketch = Sketch(facts["rank"].maybe(Record.count, 1), facts["seed"].count(below=2**1024))
        setting = Setting(read_terms(facts["formula"]), space, facts["scale"].flag(), sketch)
        return cls(call, data, cls._CODEC.read(record["estimate"], data, space), setting)

    def _described(self, *lines: str) -> list[str]:
        """The start of a summary: the call, the kernel, these lines and the rows."""
        setting, rows = self._setting, f"Rows: {self.nobs:,}"
        if setting.sketch.rank is not None:
            rows += f", through a Nystrom approximation of rank {setting.sketch.rank:,}"
        remarks = ", on standardised columns" * (setting.scale and self.kernel.reads_numbers)
        remarks += " (width chosen from the data)" * (setting.space.width is not None)
        return [
            *call_section(self._call_text),
            f"Kernel: {self.kernel!r}{remarks}",
            *lines,
            rows,
            *dropped_section(self._data.incomplete),
            "",
        ]

    def _penalty_line(self, penalty: float) -> str:
        is_chosen = self._call.options["penalty"] is None
        return f"Penalty: {format_number(penalty, 4)}{' (chosen from the data)' * is_chosen}"


kernel_request = partial(request_of, streams=KernelMethod._STREAMS)


class KernelClassifier(Classifier, KernelMethod):
    """A classifier made of a kernel's values."""

    def plot(
        self, x: str | None = None, y: str | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """The training rows over each class's region, in the plane of two variables.

        Text has no plane, so a fit on text shows each class's rows along the score instead.

        >>> import glmkit as gk
        >>> gk.kernel_lda("Species ~ .", gk.dataset("iris")).plot("Petal.Width").get_xlabel()
        'Petal.Width'
        """
        if not self.kernel.reads_text:
            return super().plot(x, y, ax=ax)
        if x is not None or y is not None:
            raise OptionError("A fit on text is plotted along its scores, so it takes no x or y.")
        scores, names = self.predict(type="score").to_numpy().T, self._class_names
        leads = scores[1:] - scores[0]
        labels = [f"Score of {name} less that of {names[0]}" for name in names[1:3]]
        return plot_scores(
            leads[0],
            leads[1] if len(leads) > 1 else None,
            self._data.source.gather(positions),
            names,
            xlabel=labels[0],
            ylabel="".join(labels[1:]),
            legend=self._data.response_label,
            ax=ax,
        )

"""A formula and one of glmkit's models, behind scikit-learn's `fit` and `predict`."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Self, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from glmkit.arrays import Floats
from glmkit.classify.fit import Classifier
from glmkit.errors import DataError, OptionError, as_typed, check_choice, suggestion
from glmkit.families import get_family
from glmkit.formula.frames import Data
from glmkit.sklearn.training import check_complete, with_response
from glmkit.sources.model_frame import describe_rows
from glmkit.sources.unseen import UNSEEN_CHOICES, Unseen
from glmkit.toolbox.mean_fit import MeanFit
from glmkit.toolbox.saving import model_named
from glmkit.toolbox.support import Part

_EPSILON = float(np.finfo(float).eps)


class FormulaEstimator(BaseEstimator):
    """What the regressor and the classifier share."""

    def __init__(
        self, formula: str, model: str = "glm", *, unseen: Unseen = "error", **options: Any
    ) -> None:
        self.formula, self.model, self.unseen, self._options = formula, model, unseen, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The formula, the model, `unseen` and each option that was given."""
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        """Set any of those, or another of the model's options, which `fit` will check."""
        own = super().get_params(deep=False)
        self._options = self._options | {n: v for n, v in params.items() if n not in own}
        return super().set_params(**{n: v for n, v in params.items() if n in own})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def _model_is(self, kind: type) -> bool:
        found = model_named(self.model)
        return found is not None and issubclass(found[1], kind)

    def _function(self) -> Callable[..., Any]:
        """The model's, once the options are known to be among its own."""
        check_choice("unseen", self.unseen, UNSEEN_CHOICES)
        if (found := model_named(self.model)) is None:
            raise OptionError(
                f'model must name one of glmkit\'s, such as "glm" or "ridge", not '
                f"{as_typed(self.model)}."
            )
        known = signature(found[0]).parameters.keys() - {"formula", "data"}
        for name in sorted(self._options.keys() - known):
            raise OptionError(f"{self.model} has no option {name!r}.{suggestion(name, known)}")
        return found[0]

    def _columns(self, X: Any, reset: bool) -> Any:
        """X with names. A frame's columns are found by theirs, and an array's by position."""
        if _has_names(X):
            if reset:
                validate_data(self, X, skip_check_array=True)
            if reset or hasattr(self, "feature_names_in_"):
                return X
        array = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(array.shape[1])])
        return pd.DataFrame(array, columns=names, copy=False)

    def _fitted(
        self, X: Any, y: Any, y_name: Any, sample_weight: Any, options: dict[str, Any]
    ) -> Any:
        function = self._function()
        kind = get_type_hints(function)["return"]
        formula, data = with_response(self.formula, X, y, y_name, options, kind)
        if sample_weight is not None:
            if options.get("weights") is not None:
                raise OptionError("Give the option weights or fit's sample_weight, not both.")
            # As everywhere in scikit-learn, rows are matched by position and not by label.
            weights = np.asarray(sample_weight)
            options = options | {"weights": weights if weights.ndim else np.full(len(y), weights)}
        fit = function(formula, data, **options)
        check_complete(fit)
        return fit

    def _predicted(self, X: Any, type: str) -> Floats:
        """As (rows, columns). Only `unseen="nan"` lets a row go without a prediction."""
        check_is_fitted(self)
        X = self._columns(X, reset=False)
        table = Data(X)  # which refuses a lazy frame
        values = pd.DataFrame(self.fit_.predict(X, type, unseen=self.unseen)).to_numpy(copy=True)
        if self.unseen != "nan" and (lacking := np.isnan(values).any(axis=1)).any():
            raise DataError(
                f"There is no prediction for {describe_rows(lacking, table)}: a value is missing "
                '(NaN), or the fit cannot estimate such a row. unseen="nan" gives NaN for it.'
            )
        return values


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return X.columns.inferred_type == "string"
    return hasattr(type(X), "columns")


def _response(y: Any, dtype: str | None) -> NDArray[Any]:
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)


class FormulaRegressor(RegressorMixin, FormulaEstimator):
    """A model of a mean as a scikit-learn regressor, which predicts on the response's scale.

    - `formula`: over the columns of X. The response is `y`. A name on the left only labels it,
      and keeps any column of that name out of the predictors.
    - `model`: the name of one of glmkit's functions, such as "lm", "glm" or "ridge".
    - `unseen`: as in a fit's `predict`.
    - `options`: that function's, such as `family` or `penalty`. A search can vary any of them.

    `fit_` is glmkit's fit. A missing value is an error.

    >>> import glmkit as gk
    >>> from glmkit.sklearn import FormulaRegressor
    >>> looms = gk.dataset("warpbreaks")
    >>> model = FormulaRegressor("~ wool + tension", family="poisson").fit(looms, looms["breaks"])
    >>> model.predict(looms.head(1)).round(1), model.fit_.formula
    (array([40.1]), 'y ~ wool + tension')
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, with `sample_weight` as its `weights`."""
        kind = get_type_hints(self._function())["return"]
        if self._model_is(Classifier) or Part.PREDICTIONS not in kind._PARTS:
            raise OptionError(f"{self.model} predicts no mean. For classes, use FormulaClassifier.")
        X, name = self._columns(X, reset=True), getattr(y, "name", None)
        self.fit_ = self._fitted(X, _response(y, "numeric"), name, sample_weight, self._options)
        return self

    def predict(self, X: Any) -> Floats:
        """The mean response of each row."""
        return self._predicted(X, "response")[:, 0]


class FormulaClassifier(ClassifierMixin, FormulaEstimator):
    """One of glmkit's classifiers, or a binomial model of two classes, for scikit-learn.

    The arguments are `FormulaRegressor`'s, but `family` is "binomial" by default. `classes_` is
    sorted, and gives the order of every result's columns.

    >>> import glmkit as gk
    >>> from glmkit.sklearn import FormulaClassifier
    >>> iris = gk.dataset("iris")
    >>> model = FormulaClassifier("Species ~ .", "lda").fit(iris, iris["Species"])
    >>> model.predict(iris.tail(1)).tolist(), model.predict_proba(iris.tail(1)).round(2).tolist()
    (['virginica'], [[0.0, 0.02, 0.98]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._model_is(MeanFit)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, with `sample_weight` as its `weights`."""
        takes_family, options = "family" in signature(self._function()).parameters, self._options
        dtype = getattr(y, "dtype", None)
        X, name, y = self._columns(X, reset=True), getattr(y, "name", None), _response(y, None)
        codes, classes = pd.factorize(y, sort=True)
        # All of y would be sorted again, and each label only once would look like a measurement.
        check_classification_targets(classes.repeat(3))
        if not self._model_is(Classifier):
            options = {"family": "binomial"} | options
            if not (takes_family and get_family(options["family"]).counts_trials):
                raise OptionError(
                    f"FormulaClassifier needs a classifier or a binomial family, and this "
                    f"{self.model} has neither. For a mean, use FormulaRegressor."
                )
            if len(classes) > 2:
                raise DataError(
                    f"Only binary classification is supported by {self.model}, and y has "
                    f'{len(classes):,} classes. Give model="multinom".'
                )
        labels = pd.Categorical.from_codes(codes, pd.Index(classes.tolist()))
        if self._model_is(Classifier) and getattr(dtype, "ordered", False):
            labels = pd.Categorical(y, dtype=dtype)
        self.fit_ = self._fitted(X, labels, name, sample_weight, options)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row; under `unseen="nan"`, None for a row that has none."""
        scores = self._scores(X)
        classes, lacking = self.classes_[scores.argmax(axis=1)], np.isnan(scores).any(axis=1)
        if lacking.any():
            classes = classes.astype(object)
            classes[lacking] = None
        return classes

    def _has_probabilities(self) -> bool:
        found = model_named(self.model)
        return found is not None and Part.PREDICTIONS in found[1]._PARTS

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, for a model that has them."""
        return special.softmax(self._scores(X), axis=1)

    def decision_function(self, X: Any) -> Floats:
        """Each class's score or, with two classes, the second's less the first's.

        For a model with probabilities, that difference is the log odds.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _scores(self, X: Any) -> Floats:
        """As (rows, classes): the logs of any probabilities, but for a constant in each row."""
        check_is_fitted(self)
        if not isinstance(self.fit_, Classifier):
            chances = self._predicted(X, "response").clip(_EPSILON, 1 - _EPSILON)
            return np.hstack([np.log1p(-chances), np.log(chances)])
        # A class whose rows all have zero weight is not among the fit's.
        found = self._predicted(X, "score")
        scores = np.full((len(found), len(self.classes_)), -np.inf)
        scores[:, pd.Index(self.classes_.tolist()).get_indexer(self.fit_.classes)] = found
        return scores

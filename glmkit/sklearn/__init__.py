"""glmkit's models as scikit-learn estimators. Only this import loads scikit-learn for them."""

from importlib.util import find_spec

from glmkit.errors import MissingPackageError

if find_spec("sklearn") is None:
    raise MissingPackageError("glmkit.sklearn needs scikit-learn: pip install scikit-learn")

from glmkit.sklearn.estimators import FormulaClassifier, FormulaRegressor

__all__ = ["FormulaClassifier", "FormulaRegressor"]

"""Cross-validation and the bootstrap, on 100,000 rows of 10 numbers and a 10-level factor."""

from data import Simulated
from workload import Workload

LOGIT, LINEAR = (Simulated(family, 100_000, 10, (10,)) for family in ("binomial", "gaussian"))

WORKLOADS = [
    # Each tool draws its own folds and resamples, so the answers agree only to within chance.
    Workload(
        "10-fold cross-validation, logit", LOGIT, ["R", "scikit-learn"], "ten_fold", tolerance=0.01
    ),
    Workload(
        "1,000 bootstrap refits, logit", LOGIT, ["R"], "bootstrap", patience=50, tolerance=0.15
    ),
    Workload("leave-one-out, lm", LINEAR, ["R"], "leave_one_out"),
    Workload("one fit of that lm", LINEAR, ["R"]),
]

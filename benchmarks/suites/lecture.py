"""Classifiers, ridge and kernel regression beside nnet, MASS and scikit-learn."""

from data import Simulated
from workload import Workload

CLASSES = Simulated("classes", 100_000, 12, (10,))
KERNEL = {"sigma": 3.0, "penalty": 1.0}

WORKLOADS = [
    Workload(
        "multinom, 100,000 x 22, 4 classes",
        CLASSES,
        ["nnet", "scikit-learn"],
        "multinom",
        patience=3,
    ),
    Workload("lda, 100,000 x 22, 4 classes", CLASSES, ["MASS", "scikit-learn"], "lda"),
    Workload("qda, 100,000 x 22, 4 classes", CLASSES, ["MASS", "scikit-learn"], "qda"),
    Workload(
        "ridge, 100,000 x 22",
        Simulated("gaussian", 100_000, 12, (10,)),
        ["scikit-learn"],
        "ridge",
        # The peer's columns leave out the first level, and a penalty feels the coding.
        {"options": {"penalty": 100.0, "contrasts": {"f1": "contr.treatment"}}},
    ),
    Workload(
        "kernel_lm, exact, 5,000 rows",
        Simulated("gaussian", 5_000, 5),
        ["scikit-learn"],
        "kernel_lm",
        {"options": KERNEL},
    ),
    # The tools draw different landmarks, so their predictions are close but not equal.
    Workload(
        "kernel_lm, rank 300, 200,000 rows",
        Simulated("gaussian", 200_000, 5),
        ["scikit-learn"],
        "kernel_lm",
        {"options": KERNEL | {"rank": 300}},
        tolerance=0.05,
    ),
    # One chooses by the evidence and the other by five folds, so the penalties differ a little.
    Workload(
        "kernel_glm, choosing its penalty, 3,000 rows",
        Simulated("binomial", 3_000, 5),
        ["scikit-learn"],
        "kernel_glm",
        {"options": {"sigma": 3.0}},
        tolerance=0.05,
    ),
]

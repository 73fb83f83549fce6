"""Other shapes and operations, each beside the peers most likely to be fastest at it."""

from dataclasses import replace

from data import Simulated
from workload import Workload

LOGIT = Simulated("binomial", 200_000, 8, (5, 20))
POISSON = replace(LOGIT, family="poisson")
MATRIX = Simulated("gaussian", 500_000, 20)
MANY_LEVELS = Simulated("poisson", 1_000_000, 5, (2_000,))
NEW_ROWS = Simulated("binomial", 1_000_000, 8, (10,))
SPLINES = {"numbers": LOGIT.number_names[2:], "terms": ["bs(x1, df = 6)", "bs(x2, df = 6)"]}
SLOPES = {"terms": ["x1:f1"], "options": {"absorbed": "x2 + x3 + x4 + x5 | f1[x1]"}}

FAMILIES = [
    Workload(
        "Gamma, log link, 200,000 rows",
        replace(LOGIT, family="Gamma"),
        ["glum", "scikit-learn"],
        model={"link": "log"},
    ),
    Workload(
        "negative binomial, 200,000 rows",
        replace(LOGIT, family="negative_binomial"),
        ["rustystats", "fastglm"],
    ),
    Workload("probit, 200,000 rows", LOGIT, ["fastglm", "fixest"], model={"link": "probit"}),
]

DESIGNS = [
    Workload("splines, 200,000 rows", LOGIT, ["glum", "fastglm"], model=SPLINES),
    Workload(
        "factor x factor, 200,000 rows", POISSON, ["glum", "fastglm"], model={"terms": ["f1:f2"]}
    ),
    Workload(
        "factor x number, 200,000 rows", POISSON, ["glum", "fastglm"], model={"terms": ["x1:f2"]}
    ),
    Workload(
        "weights, offset and missing values, 200,000 rows",
        replace(POISSON, messy=True),
        ["glum", "fixest"],
        model={"weights": "w", "offset": "o"},
    ),
    Workload(
        "ordered contrasts, 50 levels, 200,000 rows",
        replace(POISSON, levels=(50,)),
        ["fixest"],
        model={"coding": "ordered({})"},
    ),
    Workload(
        "sum contrasts, 500 levels, 200,000 rows",
        replace(POISSON, levels=(500,)),
        ["fixest"],
        model={"coding": "C({}, contr.sum)"},
    ),
    Workload(
        "sum contrasts, 2,000 levels, 1M rows",
        MANY_LEVELS,
        ["fixest"],
        model={"coding": "C({}, contr.sum)"},
    ),
    Workload(
        "sum contrasts, 10,000 levels, 1M rows",
        replace(MANY_LEVELS, levels=(10_000,)),
        ["fixest"],
        model={"coding": "C({}, contr.sum)"},
    ),
    Workload(
        "Helmert contrasts, 1,000 levels, 1M rows",
        replace(MANY_LEVELS, levels=(1_000,)),
        ["fixest"],
        model={"coding": "C({}, contr.helmert)"},
    ),
    Workload("factor x number, 2,000 levels, 1M rows", MANY_LEVELS, ["fixest"], model=SLOPES),
    Workload(
        "lm, factor x number, 10,000 levels, 1M rows",
        replace(MANY_LEVELS, family="gaussian", levels=(10_000,)),
        ["fixest"],
        model=SLOPES,
    ),
    Workload(
        "factor x factor, 1,000 x 4 levels, 1M rows",
        replace(MANY_LEVELS, levels=(1_000, 4)),
        ["fixest"],
        model={"terms": ["f1:f2"], "options": {"absorbed": "x1 + x2 + x3 + x4 + x5 | f1^f2"}},
    ),
    Workload(
        "2,000 + 1,000 levels, 1M rows", replace(MANY_LEVELS, levels=(2_000, 1_000)), ["fixest"]
    ),
    Workload(
        "10,000 + 500 levels, 1M rows", replace(MANY_LEVELS, levels=(10_000, 500)), ["fixest"]
    ),
    Workload("10,000 levels, 1M rows", replace(MANY_LEVELS, levels=(10_000,)), ["fixest"]),
    Workload("2,000 levels, 1M rows", MANY_LEVELS, ["fixest"]),
    Workload(
        "2,000 levels, one separated, 1M rows", replace(MANY_LEVELS, separated=True), ["fixest"]
    ),
    Workload(
        "more columns than rows, 300 x 600", Simulated("gaussian", 300, 600), ["R"], large=False
    ),
]

INPUTS = [
    Workload("text columns, 200,000 rows", replace(LOGIT, text=True), ["glum", "scikit-learn"]),
    Workload(
        "polars frame, 200,000 rows",
        LOGIT,
        ["rustystats", "scikit-learn"],
        model={"options": {"frame": "polars"}},
    ),
    Workload(
        "pyarrow table, 200,000 rows",
        LOGIT,
        ["scikit-learn"],
        model={"options": {"frame": "pyarrow"}},
    ),
    Workload(
        "t ~ X, C order, 500,000 x 20",
        MATRIX,
        ["scikit-learn"],
        "matrix",
        {"options": {"order": "C"}},
    ),
    Workload(
        "t ~ X, Fortran order, 500,000 x 20",
        MATRIX,
        ["scikit-learn"],
        "matrix",
        {"options": {"order": "F"}},
    ),
    Workload(
        "1,000 unused columns, 10,000 rows",
        replace(LOGIT, rows=10_000, unused=1_000),
        ["rustystats", "scikit-learn"],
        large=False,
    ),
]

OPERATIONS = [
    # Some tools work these three out during the fit, so the fit is timed with them.
    Workload("fit and summary, 200,000 rows", LOGIT, ["rustystats", "fixest"], "summary"),
    Workload(
        "fit and fitted_values, 200,000 rows", LOGIT, ["scikit-learn", "fixest"], "fitted_values"
    ),
    Workload("fit and loglik, 200,000 rows", LOGIT, ["rustystats", "fixest"], "loglik"),
    Workload("augment, 200,000 rows", LOGIT, ["R"], "augment"),
    Workload(
        "predict, one row",
        NEW_ROWS,
        ["rustystats", "R"],
        "predict",
        {"options": {"train": 20_000, "new": 1}},
        large=False,
    ),
    Workload(
        "predict, 1M rows",
        NEW_ROWS,
        ["glum", "scikit-learn"],
        "predict",
        {"options": {"train": 20_000, "new": 1_000_000}},
    ),
    Workload("margins, 100,000 x 8", Simulated("binomial", 100_000, 8), ["statsmodels"], "margins"),
    Workload(
        "plot to PNG, 20,000 rows",
        Simulated("gaussian", 20_000, 8, (10,)),
        ["R"],
        "plot",
        large=False,
    ),
    Workload(
        "1,000 small fits in a groupby",
        Simulated("gaussian", 100_000, 3, (1_000,)),
        ["rustystats", "R"],
        "groups",
        {"factors": []},
        large=False,
    ),
    Workload(
        "new process, import to first summary",
        Simulated("poisson", 200, 4, (4,)),
        ["statsmodels"],
        "first_summary",
        large=False,
        memory=None,
    ),
    Workload(
        "new process, with an interaction",
        Simulated("poisson", 200, 4, (4,)),
        ["statsmodels"],
        "first_summary",
        {"terms": ["x1:f1"]},
        large=False,
        memory=None,
    ),
]

WORKLOADS = FAMILIES + DESIGNS + INPUTS + OPERATIONS

"""Small classic data sets, as R's datasets package holds them."""

from importlib.resources import files

import pandas as pd

from glmkit.errors import OptionError, suggestion


def _factor(*levels: str, ordered: bool = False) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels, ordered=ordered)


# Every set, with the levels of its factors in R's order.
_FACTORS: dict[str, dict[str, pd.CategoricalDtype]] = {
    "airquality": {},
    "cars": {},
    "esoph": {
        "agegp": _factor("25-34", "35-44", "45-54", "55-64", "65-74", "75+", ordered=True),
        "alcgp": _factor("0-39g/day", "40-79", "80-119", "120+", ordered=True),
        "tobgp": _factor("0-9g/day", "10-19", "20-29", "30+", ordered=True),
    },
    "faithful": {},
    "infert": {"education": _factor("0-5yrs", "6-11yrs", "12+ yrs")},
    "InsectSprays": {"spray": _factor(*"ABCDEF")},
    "iris": {"Species": _factor("setosa", "versicolor", "virginica")},
    "longley": {},
    "mtcars": {},
    "npk": {"block": _factor(*"123456"), **dict.fromkeys("NPK", _factor("0", "1"))},
    "PlantGrowth": {"group": _factor("ctrl", "trt1", "trt2")},
    "swiss": {},
    "Titanic": {
        "Class": _factor("1st", "2nd", "3rd", "Crew"),
        "Sex": _factor("Male", "Female"),
        "Age": _factor("Child", "Adult"),
        "Survived": _factor("No", "Yes"),
    },
    "ToothGrowth": {"supp": _factor("OJ", "VC")},
    "trees": {},
    "UCBAdmissions": {
        "Admit": _factor("Admitted", "Rejected"),
        "Gender": _factor("Male", "Female"),
        "Dept": _factor(*"ABCDEF"),
    },
    "warpbreaks": {"wool": _factor("A", "B"), "tension": _factor("L", "M", "H")},
}
_WITH_ROW_NAMES = {"longley", "mtcars", "swiss"}


def dataset(name: str) -> pd.DataFrame:
    """A fresh copy of one of R's classic data sets.

    Factors are Categoricals with R's levels, row names are the index, and missing values are NaN.
    The sets, with the sources that R credits:

    - airquality: New York State Department of Conservation and National Weather Service (1973)
    - cars: Ezekiel (1930)
    - esoph: Breslow and Day (1980)
    - faithful: Härdle (1991); Azzalini and Bowman (1990)
    - infert: Trichopoulos and others (1976)
    - InsectSprays: Beall (1942)
    - iris: Fisher (1936)
    - longley: Longley (1967)
    - mtcars: Henderson and Velleman (1981)
    - npk: Imperial College, London; Venables and Ripley (2002)
    - PlantGrowth: Dobson (1983)
    - swiss: Mosteller and Tukey (1977)
    - Titanic: Dawson (1995)
    - ToothGrowth: Crampton (1947); Bliss (1952)
    - trees: Meyer (1953); Ryan, Joiner and Ryan (1976)
    - UCBAdmissions: Bickel, Hammel and O'Connell (1975)
    - warpbreaks: Tippett (1950)

    >>> list(dataset("warpbreaks")["tension"].cat.categories)
    ['L', 'M', 'H']
    """
    if not isinstance(name, str) or name not in _FACTORS:
        raise OptionError(
            f"There is no data set called {name!r}.{suggestion(str(name), _FACTORS)} "
            f"The sets are {', '.join(_FACTORS)}."
        )
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(
            file, dtype=_FACTORS[name], index_col=0 if name in _WITH_ROW_NAMES else None
        )

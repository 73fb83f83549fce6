"""The models of reference/contrasts.R and reference/margins.R."""

import glmkit as gk


def fit_of(model):
    options = {key: model[key] for key in ("weights", "subset") if key in model}
    family, arguments = model.get("family"), (model["formula"], gk.dataset(model["data"]))
    if family in (None, "multinom"):
        fit = (gk.multinom if family else gk.lm)(*arguments, **options)
    else:
        fit = gk.glm(*arguments, family, **options)
    if "robust" in model or "cluster" in model:
        return fit.robust(model.get("robust"), cluster=model.get("cluster"))
    return fit


def words(table):
    """A table's text, without its line breaks."""
    return " ".join(repr(table).split())

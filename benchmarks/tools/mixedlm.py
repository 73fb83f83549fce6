"""mixedlm, with its default settings."""

from collections.abc import Iterator

import mixedlm
import numpy as np
import pandas as pd

from workload import Answer, Model, Way


def mixed(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Answer:
        if model.family == "gaussian":
            fit = mixedlm.lmer(model.formula, frame)
        else:
            family = getattr(mixedlm.families, model.family.title())()
            fit = mixedlm.glmer(model.formula, frame, family=family)
        return Answer(list(fit.fixef().values()), np.sqrt(np.diag(fit.vcov())))

    yield Way(run)

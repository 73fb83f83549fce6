"""Write the README's picture to images/, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt

import glmkit as gk

cars = gk.dataset("mtcars")
fit = gk.glm("mpg ~ log(wt) + factor(cyl)", cars, family="Gamma", link="log")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
fit.plot_effect("wt", by="cyl", ax=left)
fit.plot_coefficients(exponentiate=True, ax=right)
figure.savefig(Path(__file__).parent / "images" / "effects.png", dpi=90)

# Support vector machines from e1071. Each case names the glmkit kernel that it stands for.
source("common.R")
library(e1071)

case <- function(data, formula, glmkit_kernel, cost = 1, scale = TRUE, ...) {
  frame <- dataset(data)
  fit <- svm(
    as.formula(formula), frame,
    type = "C-classification", cost = cost, scale = scale, tolerance = 1e-6, ...
  )
  frame <- na.omit(frame[all.vars(fit$terms)])
  predicted <- predict(fit, frame, decision.values = TRUE)
  decisions <- attr(predicted, "decision.values")
  rows <- round(seq(1, nrow(frame), length.out = 12))
  list(
    data = data, formula = formula, kernel = glmkit_kernel, cost = cost, scale = scale,
    columns = I(colnames(fit$SV)), support = nrow(unique(fit$SV)), counts = as.vector(table(predicted)),
    rows = rows - 1, pairs = I(colnames(decisions)), decisions = round(unname(t(decisions[rows, , drop = FALSE])), 6)
  )
}

write_reference(list(
  defaults = case("iris", "Species ~ .", "default"),
  linear = case("iris", "Species ~ .", "linear", cost = 0.5, kernel = "linear"),
  unscaled = case("iris", "Species ~ .", "gaussian 2", scale = FALSE, gamma = 1 / 8),
  polynomial = case("mtcars", "am ~ wt + hp", "polynomial", kernel = "polynomial", degree = 2, gamma = 1, coef0 = 1),
  factors = case("mtcars", "am ~ wt * factor(cyl) + ordered(gear) + I(vs == 1)", "default", cost = 3),
  missing = case("airquality", "Month ~ log(Ozone) + Temp", "gaussian 2", cost = 5, gamma = 1 / 8)
), "kernels")

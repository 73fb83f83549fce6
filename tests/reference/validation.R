source("common.R")
library(splines)

cars <- dataset("mtcars")
air <- dataset("airquality")
esoph <- dataset("esoph")
esoph[1:3] <- lapply(esoph[1:3], as.character)
frames <- list(mtcars = cars, airquality = air, esoph = esoph, iris = dataset("iris"),
               infert = dataset("infert"), warpbreaks = dataset("warpbreaks"))

# Fold k holds the rows whose position from 0 leaves k when divided by 4.
by_hand <- function(model, formula, data, options, fit, predict) {
  frame <- frames[[data]]
  folds <- (seq_len(nrow(frame)) - 1) %% 4
  parts <- lapply(0:3, function(k) {
    as.matrix(predict(fit(as.formula(formula), frame[folds != k, ]), frame[folds == k, ]))
  })
  predictions <- do.call(rbind, parts)[order(order(folds)), , drop = FALSE]
  used <- complete.cases(frame[all.vars(as.formula(formula))])
  list(model = model, formula = formula, data = data, options = options,
       predictions = unname(predictions[used, ]))
}
mean_of <- function(fit, new) predict(fit, new, type = "response")
none <- structure(list(), names = character())

folds <- list(
  splines = by_hand("lm", "Ozone ~ ns(Temp, 3) + Solar.R", "airquality", none, lm, mean_of),
  polynomial = by_hand("lm", "mpg ~ poly(wt, 2) * factor(am)", "mtcars", list(weights = "gear"),
                       function(f, d) do.call(lm, list(f, d, weights = d$gear)), mean_of),
  no_margin = by_hand("lm", "mpg ~ scale(wt):hp", "mtcars", none, lm, mean_of),
  scaled_response = by_hand("lm", "scale(mpg) ~ wt", "mtcars", none, lm, mean_of),
  rates = by_hand("glm", "carb ~ hp + offset(log(wt))", "mtcars", list(family = "poisson"),
                  function(f, d) glm(f, poisson, d), mean_of),
  trials = by_hand("glm", "cbind(ncases, ncontrols) ~ alcgp + tobgp", "esoph",
                   list(family = "binomial"), function(f, d) glm(f, binomial, d), mean_of),
  amounts = by_hand("glm", "Ozone ~ Wind + Temp", "airquality", list(family = "Gamma", link = "log"),
                    function(f, d) glm(f, Gamma("log"), d, epsilon = 1e-12), mean_of),
  theta = by_hand("glm_nb", "breaks ~ wool + tension", "warpbreaks", none, MASS::glm.nb, mean_of),
  softmax = by_hand("multinom", "Species ~ Sepal.Width", "iris", none,
                    function(f, d) nnet::multinom(f, d, trace = FALSE, reltol = 1e-14),
                    function(fit, new) predict(fit, new, "probs")),
  discriminant = by_hand("lda", "Species ~ Sepal.Width + Sepal.Length", "iris", none, MASS::lda,
                         function(fit, new) predict(fit, new)$posterior)
)

infert <- frames$infert
logit <- glm(case ~ spontaneous + induced, binomial, infert)
leave_one_out <- list(
  lm = boot::cv.glm(cars, glm(mpg ~ poly(wt, 2) + factor(cyl), data = cars))$delta[1],
  logit = boot::cv.glm(infert, logit)$delta[1]
)

auc <- as.numeric(pROC::auc(infert$case, round(fitted(logit), 10), quiet = TRUE))

set.seed(1)
resampled <- boot::boot(cars, function(d, rows) coef(lm(mpg ~ wt, d[rows, ])), 399)
limits <- boot::boot.ci(resampled, 0.9, c("norm", "basic", "perc"), index = 2)
bootstrap <- list(
  estimate = unname(resampled$t0[2]), draws = resampled$t[, 2], normal = limits$normal[2:3],
  basic = limits$basic[4:5], percentile = limits$percent[4:5]
)

write_reference(
  list(folds = folds, leave_one_out = leave_one_out, auc = auc, bootstrap = bootstrap), "validation"
)

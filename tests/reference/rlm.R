source("common.R")
library(MASS)

cars <- dataset("mtcars")
air <- dataset("airquality")
settled <- function(...) eval.parent(substitute(rlm(..., acc = 1e-13, maxit = 1000)))

fits <- list(
  huber = settled(mpg ~ wt + hp, cars),
  bisquare = settled(Ozone ~ Wind + factor(Month), air, psi = psi.bisquare),
  weighted = settled(mpg ~ wt + offset(qsec / 3), cars, weights = carb, subset = hp > 60, k = 1),
  few = settled(mpg ~ wt, cars[1:6, ], psi = psi.bisquare, c = 4),
  slow = settled(Fertility ~ ., dataset("swiss"), psi = psi.bisquare, c = 2.5)
)
cases <- lapply(fits, function(fit) list(
  table = unname(coef(summary(fit))), sigma = fit$s, weights = fit$w,
  text = sub("(?s).*?(Residuals:)", "\\1", printed(summary(fit)), perl = TRUE)
))
cases$slow$converges <- suppressWarnings(
  rlm(Fertility ~ ., dataset("swiss"), psi = psi.bisquare, c = 2.5)$converged
)
cases$huber$hc0 <- unname(sandwich::sandwich(fits$huber))
cases$huber$hc3 <- unname(sandwich::vcovHC(fits$huber, "HC3"))
cases$huber$clustered <- unname(sandwich::vcovCL(fits$huber, cars$carb, type = "HC0"))
cases$bisquare$wald <- unname(as.matrix(car::Anova(fits$bisquare)))
write_reference(cases, "rlm")

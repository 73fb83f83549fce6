source("common.R")
suppressMessages(library(mgcv))

air <- dataset("airquality")
air$excess <- pmax(air$Ozone - 20, 0) / 30
tight <- list(epsilon = 1e-14, maxit = 200)

quasi_case <- function(formula, link, variance) {
  fit <- glm(as.formula(formula), do.call(quasi, list(link, variance)), air, weights = Month, control = tight)
  list(formula = formula, link = link, variance = variance, table = unname(coef(summary(fit))[, 1:2]),
       deviances = c(deviance(fit), fit$null.deviance))
}

densities <- expand.grid(y = c(0, 1e-4, 0.3, 2, 50), dispersion = c(0.01, 1, 40), power = c(1.02, 1.3, 1.6, 1.97))
densities$log <- with(densities, mapply(function(...) ldTweedie(..., mu = 1.5)[1], y = y, p = power, phi = dispersion))

estimated <- function(fit) {
  list(power = fit$family$getTheta(TRUE), loglik = -unname(fit$gcv.ubre), coefficients = unname(coef(fit)))
}

given <- glm(excess ~ Temp + Wind, statmod::tweedie(1.3, 0), air, control = tight)
loglik <- function(dispersion) sum(ldTweedie(given$y, fitted(given), p = 1.3, phi = dispersion)[, 1])
joint <- suppressWarnings(glmmTMB::glmmTMB(excess ~ Temp + Wind, air, family = glmmTMB::tweedie()))
power <- unname(glmmTMB::family_params(joint))

# mgcv counts a weight as repeats of its row, so exposures need a likelihood written out.
exposed <- function(power) {
  fit <- glm(excess ~ Temp + offset(-log(Wind)), statmod::tweedie(power, 0), air, weights = Month, control = tight)
  row <- function(y, mu, phi) ldTweedie(y, mu, p = power, phi = phi)[1]
  loglik <- function(dispersion) sum(mapply(row, fit$y, fitted(fit), dispersion / fit$prior.weights))
  list(power = power, loglik = optimize(loglik, c(0.1, 50), maximum = TRUE, tol = 1e-7)$objective,
       coefficients = unname(coef(fit)))
}

write_reference(list(
  quasi = list(
    quasi_case("Ozone ~ Temp", "sqrt", "constant"),
    quasi_case("pmin(excess, 1) ~ Temp", "logit", "mu(1-mu)"),
    quasi_case("excess ~ Temp + offset(-log(Wind))", "log", "mu"),
    quasi_case("excess ~ Temp + Wind", "log", "mu^2"),
    quasi_case("Ozone ~ Wind", "inverse", "mu^2"),
    quasi_case("Wind ~ Temp", "log", "mu^3")
  ),
  densities = as.list(densities),
  given = optimize(loglik, c(0.01, 10), maximum = TRUE, tol = 1e-9)$objective,
  plain = estimated(gam(excess ~ Temp + Wind, tw(), air, method = "ML")),
  weighted = exposed(optimize(function(p) exposed(p)$loglik, c(1.2, 1.7), maximum = TRUE, tol = 1e-7)$maximum),
  # glmmTMB estimates the logit of power - 1.
  joint = list(aic = AIC(joint), error = sqrt(tail(diag(vcov(joint, full = TRUE)), 1))[[1]] * (power - 1) * (2 - power))
), "families")

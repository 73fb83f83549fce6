# Cumulative link models by ordinal::clm; MASS's summaries; sandwiches and marginal means.
source("common.R")
suppressMessages({library(ordinal); library(emmeans); library(sandwich)})

# The slopes come first, as in MASS.
in_order <- function(fit) c(names(fit$beta), names(fit$alpha))

case <- function(formula, name, link = "logit", weights = NULL, subset = NULL) {
  data <- dataset(name)
  data$w <- if (is.null(weights)) 1 else eval(str2lang(weights), data)
  data <- data[data$w > 0 & (if (is.null(subset)) TRUE else eval(str2lang(subset), data)), ]
  fit <- do.call(clm, list(as.formula(formula), data = data, weights = quote(w), link = link))
  places <- in_order(fit)
  list(formula = formula, data = name, link = link, weights = weights, subset = subset,
       names = places, estimates = unname(coef(fit)[places]),
       errors = unname(coef(summary(fit))[places, 2]), loglik = fit$logLik, aic = AIC(fit),
       df_residual = fit$df.residual,
       profile = if (length(fit$beta) && !any(fit$aliased$beta)) unname(confint(fit)))
}

fits <- list(
  logit = case("ordered(carb) ~ hp + factor(am)", "mtcars"),
  probit = case("ordered(gear) ~ log(wt) + qsec", "mtcars", "probit"),
  cloglog = case("ordered(parity) ~ age * induced", "infert", "cloglog"),
  cauchit = case("ordered(spontaneous) ~ parity + case", "infert", "cauchit"),
  weights = case("tobgp ~ agegp + alcgp", "esoph", weights = "ncontrols"),
  offset = case("ordered(parity) ~ age + offset(induced / 2)", "infert", subset = "age > 25"),
  missing = case("cut(Ozone, c(0, 20, 50, 200), ordered_result = TRUE) ~ Solar.R + Wind", "airquality"),
  aliased = case("ordered(carb) ~ wt + I(2 * wt + 1) + qsec", "mtcars"),
  two_classes = case("ordered(am) ~ wt", "mtcars", "cloglog"),
  no_predictors = case("ordered(carb) ~ 1", "mtcars", "probit")
)

infert <- dataset("infert")
airquality <- dataset("airquality")
mtcars <- dataset("mtcars")
summaries <- lapply(list(
  MASS::polr(ordered(spontaneous) ~ parity + factor(case), infert, Hess = TRUE, control = list(reltol = 1e-14)),
  MASS::polr(ordered(carb) ~ 1, mtcars, Hess = TRUE, control = list(reltol = 1e-14)),
  MASS::polr(cut(Ozone, c(0, 20, 50, 200)) ~ log(Wind), airquality, Hess = TRUE, control = list(reltol = 1e-14))
), function(fit) printed(summary(fit)))

infert$y <- ordered(infert$spontaneous)
infert$kind <- factor(infert$case)
fit <- clm(y ~ education + kind + parity, data = infert)
mass <- MASS::polr(y ~ education + kind + parity, infert, Hess = TRUE, control = list(reltol = 1e-14))
means <- function(grid) {
  frame <- as.data.frame(grid)
  unname(as.matrix(frame[, match("SE", names(frame)) - 1:0]))
}

write_reference(list(
  fits = fits,
  summaries = summaries,
  toolbox = list(
    latent = means(emmeans(fit, ~education)),
    pairs = means(pairs(emmeans(fit, ~education))),
    trend = means(emtrends(fit, ~kind, var = "parity")),
    probabilities = means(emmeans(fit, ~ education | y, mode = "prob")),
    classes = means(emmeans(fit, ~ y | kind, mode = "prob")),
    sandwich = unname(sqrt(diag(sandwich(fit)))[in_order(fit)]),
    clustered = unname(sqrt(diag(vcovCL(mass, infert$stratum, type = "HC0")))),
    drop1 = drop1(fit, test = "Chisq")$LRT[-1],
    nominal = nominal_test(fit)$LRT[-1]
  )
), "ordinal")

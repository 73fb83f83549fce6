# R's side of mixed_sweep.py: fits the models that a folder lists, and writes an answer for each.
suppressMessages(library(lmerTest))
folder <- commandArgs(TRUE)[1]

linear <- function(model, data) {
  fit <- lmer(as.formula(model$formula), data, weights = n, REML = model$reml)
  answer <- list(criterion = -2 * c(logLik(fit)))
  if (!length(fixef(fit))) return(answer)
  answer$se <- coef(summary(fit))[, "Std. Error"]
  # lmerTest's differences need a residual deviation near one.
  data[c("y", "o")] <- data[c("y", "o")] / sigma(fit) * sqrt(mean(data$n))
  data$n <- data$n / mean(data$n)
  fit <- lmer(as.formula(model$formula), data, weights = n, REML = model$reml)
  c(answer, list(df = coef(summary(fit))[, "df"]))
}

# Under a link that is not canonical lme4 stops short of the modes, and its optimiser profits by the
# error. This is the same criterion at its estimates, with the modes found to the end.
settled <- function(fit, data) {
  family <- family(fit)
  z <- t(as.matrix(getME(fit, "A")))
  u <- as.numeric(getME(fit, "u"))
  fixed <- c(getME(fit, "X") %*% fixef(fit)) + getME(fit, "offset")
  for (step in 1:300) {
    eta <- fixed + c(z %*% u)
    mu <- family$linkinv(eta)
    ratio <- data$n * family$mu.eta(eta) / family$variance(mu)
    a <- crossprod(z * sqrt(ratio * family$mu.eta(eta))) + diag(length(u))
    move <- c(solve(a, crossprod(z, ratio * (data$y - mu)) - u))
    if (max(abs(move)) < 1e-8) break
    u <- u + move / 2
  }
  family$aic(data$y, rep(1, length(mu)), mu, data$n, NA) + sum(u^2) + c(determinant(a)$modulus)
}

generalised <- function(model, data) {
  # At the default tolerance the modes are rough, and the criterion is off in its third decimal.
  control <- glmerControl(tolPwrss = 1e-12)
  formula <- as.formula(model$formula)
  fit <- if (model$family == "negative_binomial") {
    do.call(glmer.nb, list(formula, data = data, control = control))
  } else {
    glmer(formula, data, get(model$family)(model$link), control, weights = n, nAGQ = model$nodes)
  }
  # With quadrature, lme4 leaves out the saturated model's likelihood.
  saturated <- if (model$nodes == 1) 0 else with(data, switch(model$family,
    binomial = dbinom(round(y * n), n, y, log = TRUE), poisson = dpois(y, y, log = TRUE)
  ))
  answer <- list(criterion = -2 * (c(logLik(fit)) + sum(saturated)))
  if (model$nodes == 1 && !model$link %in% c("logit", "log")) answer$criterion <- settled(fit, data)
  if (!length(fixef(fit))) return(answer)
  answer$se <- sqrt(diag(as.matrix(vcov(fit))))
  answer$has_hessian <- !is.null(fit@optinfo$derivs)
  answer
}

# lme4 does not maximise over a dispersion, so y ~ x + k + (1 | g) is integrated on a grid.
integrated <- function(model, data) {
  x <- model.matrix(~ x + k, data)
  y <- data$y
  grid <- seq(-7, 7, by = 0.01)
  criterion <- function(p) {
    mu <- exp(outer(c(x %*% p[1:3]), p[4] * grid, "+"))
    phi <- exp(p[5])
    logs <- switch(model$family,
      Gamma = (log(y / mu / phi) - y / mu) / phi - log(y) - lgamma(1 / phi),
      inverse.gaussian = -((y - mu)^2 / (phi * y * mu^2) + log(2 * pi * phi * y^3)) / 2,
      gaussian = -((y - mu)^2 / phi + log(2 * pi * phi)) / 2
    )
    logs <- rowsum(logs, data$g)
    top <- apply(logs, 1, max)
    -2 * sum(top + log(exp(logs - top) %*% dnorm(grid) * 0.01))
  }
  plain <- glm(y ~ x + k, get(model$family)("log"), data, mustart = y + mean(y))
  best <- nlminb(c(coef(plain), 0.2, log(deviance(plain) / length(y))), criterion)
  hessian <- optimHess(best$par, criterion)
  list(criterion = best$objective, se = sqrt(2 * diag(solve(hessian)))[1:3])
}

for (model in jsonlite::read_json(file.path(folder, "models.json"))) {
  data <- read.csv(file.path(folder, paste0(model$name, ".csv")), stringsAsFactors = TRUE)
  for (group in c("g", "h", "top")) data[[group]] <- factor(data[[group]])
  method <- if (is.null(model$family)) linear else if (model$nodes == 25) integrated else generalised
  warns <- FALSE
  answer <- tryCatch(
    withCallingHandlers(suppressMessages(method(model, data)), warning = function(w) {
      warns <<- TRUE
      invokeRestart("muffleWarning")
    }),
    error = function(e) list(error = conditionMessage(e))
  )
  path <- file.path(folder, paste0(model$name, ".json"))
  jsonlite::write_json(c(answer, warns = warns), path, digits = I(15), auto_unbox = TRUE, na = "null")
}

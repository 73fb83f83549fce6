# glmnet's paths and curves. Every level of a factor has a column, and the folds use the whole
# fit's penalties.
source("common.R")
suppressMessages(library(glmnet))
set.seed(17)
n <- 120
d <- data.frame(a = rnorm(n), b = rnorm(n, 50, 10), c = runif(n), w = runif(n, 0.5, 3),
                o = rnorm(n, 0, 0.3), g = sample(letters[1:5], n, TRUE), fold = sample(5, n, TRUE))
eta <- with(d, 0.6 * a + 0.03 * (b - 50) + 0.5 * (g == "b") + o)
d <- transform(d, size = 3 * eta + rnorm(n), event = rbinom(n, 1, plogis(eta)),
               count = rpois(n, exp(eta)), amount = rgamma(n, 3) * exp(eta),
               claims = rgamma(n, rpois(n, exp(eta))), wins = rbinom(n, 6, plogis(eta)),
               losses = rpois(n, 1) + 1)
x <- model.matrix(~ a + b + c + g, d, list(g = contrasts(factor(d$g), FALSE)))[, -1]

case <- function(y, family, ...) {
  fit <- function(f, ...) f(x, y, family = family, control = list(thresh = 1e-16, epsnr = 1e-12, mxitnr = 200, maxit = 1e7), ...)
  whole <- fit(glmnet, ...)
  cv <- fit(cv.glmnet, foldid = d$fold, lambda = whole$lambda, ...)
  every <- seq(1, length(whole$lambda), 6)
  list(length = length(whole$lambda), lambda = whole$lambda[every], null_deviance = whole$nulldev,
       slopes = t(as.matrix(whole$beta[1:3, every])), means = cv$cvm[every], errors = cv$cvsd[every],
       chosen = c(cv$lambda.min, cv$lambda.1se),
       eta = drop(predict(cv, x[1:8, ], newoffset = d$o[1:8])))
}

write_reference(list(
  data = d,
  gaussian = case(d$size, "gaussian"),
  net = case(d$size, "gaussian", alpha = 0.3, weights = d$w, offset = d$o),
  free = case(d$size, "gaussian", alpha = 0.7, penalty.factor = c(1, 0, rep(1, 6))),
  unscaled = case(d$size, "gaussian", alpha = 0.9, standardize = FALSE),
  no_intercept = case(d$size, "gaussian", alpha = 0.5, intercept = FALSE),
  binomial = case(d$event, "binomial", weights = d$w),
  pairs = case(cbind(d$losses, d$wins), "binomial", alpha = 0.5),
  probit = case(d$event, binomial("probit")),
  poisson = case(d$count, "poisson", offset = d$o, weights = d$w),
  gamma = case(d$amount, Gamma("log")),
  tweedie = case(d$claims, statmod::tweedie(1.5, 0), alpha = 0.8, weights = d$w)
), "lasso")

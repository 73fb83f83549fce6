source("common.R")
suppressMessages(library(lme4))

set.seed(3)
n <- 120
d <- data.frame(g = sample(12, n, TRUE), h = sample(6, n, TRUE), x = round(rnorm(n), 2))
a <- rnorm(12)
d$y <- with(d, round(x + a[g] + rnorm(12, sd = 0.7)[g] * x + rnorm(n), 2))
d$thin <- with(d, round(300 * a[g] * (1 + 2 * x) + rnorm(n), 2))
d$hit <- with(d, rbinom(n, 1, plogis(x + a[g])))
d$count <- with(d, rpois(n, exp(0.5 + x / 3 + a[g] / 2)))
control <- glmerControl(tolPwrss = 1e-12)

# Each limit by refits with one parameter held, within a span either side of the estimate.
limits <- function(fit, deviance, start, lower, upper, span) {
  best <- nlminb(start, deviance, lower = lower, upper = upper)
  limit <- function(at, side) {
    rise <- function(value) {
      held <- function(rest) deviance(append(rest, value, at - 1))
      nlminb(best$par[-at], held, lower = lower[-at], upper = upper[-at])$objective -
        best$objective - qchisq(0.95, 1)
    }
    end <- min(max(best$par[at] + side * span, lower[at]), upper[at])
    if (rise(end) < 0) end else uniroot(rise, sort(c(best$par[at], end)), tol = 1e-5)$root
  }
  table <- outer(seq_along(start), c(-1, 1), Vectorize(limit))
  list(criterion = -2 * c(logLik(fit)), limits = table)
}

# The parameters end with the residual deviation and the two coefficients.
normal <- function(covariance) function(p) {
  last <- tail(p, 3)
  root <- chol(covariance(p) + diag(last[1]^2, n))
  2 * sum(log(diag(root))) + sum(backsolve(root, d$y - last[2] - last[3] * d$x, transpose = TRUE)^2)
}
same_g <- outer(d$g, d$g, "==")
same_h <- outer(d$h, d$h, "==")
sums <- outer(d$x, d$x, "+")
products <- outer(d$x, d$x)
slopes <- normal(function(p) same_g * (p[1]^2 + p[2]^2 * products + prod(p[1:3]) * sums))
crossed <- normal(function(p) same_g * p[1]^2 + same_h * p[2]^2)
logit <- glmer(hit ~ x + (1 | g), d, binomial, control)

# From a start near the optimum, which lme4 does not reach from its own.
thin <- lmer(thin ~ x + (x | g), d, start = list(theta = c(300, 600, 0)),
             control = lmerControl("bobyqa", optCtrl = list(rhobeg = 1, rhoend = 1e-9, maxfun = 5000)))

write_reference(list(
  data = as.list(d),
  slopes = limits(lmer(y ~ x + (x | g), d), slopes, c(1, 1, 0, 1, 0, 1),
                  c(0, 0, -1, 0.5, -9, -9), c(9, 9, 1, 9, 9, 9), 2),
  zero = limits(lmer(y ~ x + (1 | g) + (1 | h), d), crossed, c(1, 1, 1, 0, 1),
                c(0, 0, 0.5, -9, -9), rep(9, 5), 2),
  logit = limits(logit, update(logit, devFunOnly = TRUE), c(1, 0, 1), c(0, -9, -9), rep(9, 3), 2),
  thin = REMLcrit(thin)
), "mixed_search")

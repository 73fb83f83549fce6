source("common.R")
source("diagnostic_cases.R")
suppressMessages({library(lmtest); library(car); library(AER)})

models <- list(
  plain = list(data = "mtcars", formula = "mpg ~ log(wt) * am + hp + factor(cyl)"),
  curve = list(data = "cars", formula = "dist ~ poly(speed, 2)"),
  few = list(data = "longley", formula = "Employed ~ GNP + Year", subset = "Year < 1954"),
  holes = list(data = "airquality", formula = "Ozone ~ splines::ns(Wind, 3) + Temp"),
  origin = list(data = "cars", formula = "dist ~ 0 + speed"),
  cells = list(data = "ToothGrowth", formula = "len ~ 0 + supp + dose"),
  aliased = list(data = "mtcars", formula = "mpg ~ wt + I(2 * wt) + qsec"),
  weighted = list(data = "cars", formula = "dist ~ speed", weights = "1 / speed"),
  offset = list(data = "cars", formula = "dist ~ speed", offset = "sqrt(dist)"),
  wide = list(data = "panel", formula = "I(y + 1) ~ x + year + kind + firm"),
  slopes = list(data = "panel", formula = "I(y + 1) ~ firm * x", weights = "size"),
  sums = list(data = "panel", formula = "I(y + 1) ~ C(firm, contr.sum) + factor(site) + year"),
  poisson = list(data = "warpbreaks", formula = "breaks ~ wool + tension", family = "poisson"),
  rates = list(data = "panel", formula = "y ~ year + firm", family = "poisson", offset = "log(size)"),
  quasi = list(data = "warpbreaks", formula = "breaks ~ wool + tension", family = "quasipoisson"),
  gamma = list(data = "cars", formula = "dist ~ speed", family = "Gamma"),
  grouped = list(data = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + alcgp", family = "binomial"),
  binary = list(data = "panel", formula = "won ~ x + kind", family = "binomial"),
  nb = list(data = "warpbreaks", formula = "breaks ~ wool + tension", family = "nb")
)
# The variables whose values make the patterns of the lack-of-fit test.
patterns <- list(
  curve = "speed", origin = "speed", weighted = "speed", offset = "speed", gamma = "speed",
  cells = c("supp", "dose"), poisson = c("wool", "tension"), quasi = c("wool", "tension"),
  grouped = c("agegp", "alcgp"), holes = c("Wind", "Temp")
)

rows_of <- function(m) m$call$data[rownames(model.frame(m)), ]
asked <- function(name, found, ...) {
  if (inherits(found, "htest")) found <- c(found$statistic, found$p.value)
  list(name = name, options = list(...), want = unname(found))
}
with_columns <- function(m, added) {
  old <- model.matrix(m)
  if (!inherits(m, "glm")) return(lm(model.response(model.frame(m)) ~ 0 + old + added, weights = weights(m), offset = m$offset))
  suppressWarnings(glm(m$y ~ 0 + old + added, family(m), weights = m$prior.weights, offset = m$offset, mustart = fitted(m)))
}
last <- function(table) unlist(table[2, ncol(table) - 1:0])

# lmtest leaves out a fit's weights and offset, so it is given the equivalent unweighted problem.
least_squares <- function(m, rows = TRUE) {
  rooted <- sqrt(if (is.null(m$weights)) 1 else m$weights)
  x <- model.matrix(m)[, !is.na(coef(m)), drop = FALSE] * rooted
  y <- residuals(m, "working") * rooted
  lm(y ~ 0 + x, list(x = x[rows, , drop = FALSE], y = y[rows]))
}

tests_of <- function(m, name) {
  is_lm <- !inherits(m, "glm")
  plain <- least_squares(m)
  data <- rows_of(m)
  key <- intersect(c("qsec", "speed", "Temp", "dose", "Year", "site", "tension", "tobgp"), names(data))[1]
  sorted <- least_squares(m, order(data[[key]]))
  if (key == "tension") key <- "ordered(tension)"
  eta <- if (is_lm) fitted(m) else m$linear.predictors
  same <- with_columns(m, 0 * eta)
  out <- list(
    asked("breusch-godfrey", bgtest(plain)),
    asked("breusch-godfrey", bgtest(sorted, 3, type = "F"), order = 3, order_by = key, type = "F")
  )
  add <- function(...) out[[length(out) + 1]] <<- asked(...)
  if (is_lm || name == "gamma") {
    squares <- residuals(m, "pearson")^2
    koenker <- function(z) {
      aux <- lm(squares ~ z)
      statistic <- nobs(m) * summary(aux)$r.squared
      c(statistic, pchisq(statistic, aux$rank - 1, lower.tail = FALSE))
    }
    add("breusch-pagan", if (name %in% c("plain", "holes", "wide")) bptest(m) else koenker(model.matrix(m)))
    add("breusch-pagan", koenker(data[[key]]), varformula = paste("~", key))
  }
  if (is_lm) {
    add("breusch-pagan", unlist(ncvTest(m)[c("ChiSquare", "p")]), varformula = "fitted", studentize = FALSE)
    for (side in c("greater", "two.sided", "less")) {
      add("durbin-watson", dwtest(plain, alternative = side, iterations = 100), alternative = side)
    }
    add("durbin-watson", dwtest(sorted, exact = FALSE), order_by = key, exact = FALSE)
    add("reset", if (name %in% c("plain", "holes", "wide")) resettest(m) else last(anova(same, with_columns(m, outer(eta, 2:3, "^")))))
    add("reset", last(anova(same, with_columns(m, eta^3))), power = 3)
  }
  if (name == "wide") {
    factors <- update(m, data = type.convert(data, as.is = FALSE))
    add("reset", resettest(factors, 2, "regressor"), power = 2, type = "regressor")
  }
  if (name %in% c("poisson", "rates", "grouped", "binary")) {
    add("reset", last(anova(same, with_columns(m, outer(eta, 2:3, "^")), test = "Rao")))
  }
  if (!name %in% c("gamma", "quasi")) {
    found <- outlierTest(m)
    add("outlier", c(found$rstudent[1], min(found$bonf.p[1], 1, na.rm = TRUE)))
  }
  if (name %in% c("poisson", "rates")) {
    add("dispersion", dispersiontest(m))
    add("dispersion", dispersiontest(m, 2, "two.sided"), trafo = 2, alternative = "two.sided")
  }
  if (name %in% names(patterns)) {
    own <- model.matrix(~ interaction(data[patterns[[name]]], drop = TRUE))
    is_f <- is_lm || name %in% c("gamma", "quasi")
    table <- anova(same, with_columns(m, own), test = if (is_f) "F" else "Chisq")
    add("lack-of-fit", last(table))
  }
  if (name %in% c("binary", "grouped")) {
    trials <- m$prior.weights
    p <- rep(fitted(m), trials)
    y <- rep(m$y, trials)
    group <- droplevels(cut(p, unique(quantile(p, 0:10 / 10)), include.lowest = TRUE))
    expected <- tapply(p, group, sum)
    statistic <- sum((tapply(y, group, sum) - expected)^2 / (expected * (1 - tapply(p, group, mean))))
    add("hosmer-lemeshow", c(statistic, pchisq(statistic, nlevels(group) - 2, lower.tail = FALSE)))
  }
  out
}

described <- function(case, name) {
  m <- fit_of(case)
  # R's glm stops early, and its score tests then differ in the fourth digit.
  if (inherits(m, "glm")) m <- update(m, start = coef(m), control = glm.control(1e-13, 50))
  terms <- predict(m, type = "terms", se.fit = TRUE)
  first <- function(x) unname(as.matrix(x)[1:4, seq_len(min(ncol(x), 6)), drop = FALSE])
  case$tests <- tests_of(m, name)
  case$terms <- first(terms$fit)
  case$errors <- first(terms$se.fit)
  case$constant <- attr(terms$fit, "constant")
  case$partial <- first(residuals(m, "partial"))
  case$dfbetas <- first(dfbetas(m))
  if (name %in% c("plain", "curve", "holes", "origin", "cells", "aliased", "wide")) {
    profile <- MASS::boxcox(update(m, y = TRUE), seq(-1.5, 1.5, 5e-4), eps = 1e-6, plotit = FALSE)
    inside <- profile$x[profile$y > max(profile$y) - qchisq(0.95, 1) / 2]
    case$boxcox <- c(profile$x[which.max(profile$y)], range(inside))
  }
  case
}

write_reference(Map(described, models, names(models)), "assumptions")

# Newey-West, CR2 and CR3 errors, and tests of hypotheses: sandwich, estimatr and car.
source("common.R")
suppressMessages(library(car))
library(sandwich)

fitted_to <- function(case) {
  data <- dataset(case$data)
  family <- if (is.null(case$family)) "gaussian" else case$family
  call <- list(as.formula(case$formula), data = data)
  if (!is.null(case$weights)) call$weights <- data[[case$weights]]
  if (family == "gaussian") return(do.call(lm, call))
  do.call(glm, c(call, list(family = family, control = list(epsilon = 1e-13))))
}
errors <- function(covariance) I(unname(sqrt(diag(covariance))))
labels <- function(case, fit, column) dataset(case$data)[rownames(model.frame(fit)), column]

serial <- function(..., order = NULL) {
  case <- list(kind = "serial", ..., order = order)
  fit <- fitted_to(case)
  times <- if (!is.null(order)) labels(case, fit, order)
  case$errors <- lapply(c(`0` = 0, `1` = 1, `4` = 4), function(lag) {
    errors(NeweyWest(fit, lag = lag, order.by = times, prewhite = FALSE))
  })
  case$lags <- floor(bwNeweyWest(fit, order.by = times, prewhite = FALSE))
  case$chosen <- errors(NeweyWest(fit, order.by = times, prewhite = FALSE))
  case
}

panel <- function(..., unit, order) {
  case <- list(kind = "panel", ..., order = order)
  fit <- fitted_to(case)
  by <- lapply(c(unit, order), labels, case = case, fit = fit)
  c(case, list(errors = errors(vcovPL(fit, by[[1]], by[[2]], lag = 2, adjust = FALSE))))
}

few <- function(..., jackknife = TRUE) {
  case <- list(kind = "few", ...)
  data <- dataset(case$data)
  clusters <- data[[case$cluster]]
  weights <- if (!is.null(case$weights)) data[[case$weights]]
  found <- do.call(estimatr::lm_robust, list(as.formula(case$formula), data, weights = weights,
                                             clusters = clusters))
  case$table <- unname(coef(summary(found))[, c(2, 7, 4, 5, 6), drop = FALSE])
  if (jackknife) {
    fit <- fitted_to(case)
    by <- labels(case, fit, case$cluster)
    count <- length(unique(by))
    case$cr3 <- errors(vcovJK(fit, by, center = "estimate") * count / (count - 1))
    if (is.null(weights)) case$hc3 <- errors(vcovCL(fit, by, type = "HC3"))
  }
  case
}

linear <- function(..., equations) {
  case <- list(kind = "linear", ..., equations = I(equations))
  fit <- fitted_to(case)
  test <- if (is.null(case$family) || case$family == "Gamma") "F" else "Chisq"
  case$tests <- lapply(list(plain = vcov(fit), HC1 = vcovHC(fit, "HC1")), function(covariance) {
    found <- linearHypothesis(fit, equations, test = test, vcov. = covariance)
    list(joint = unname(unlist(found[2, ncol(found) - 1:0])), values = I(c(attr(found, "value"))),
         errors = errors(attr(found, "vcov")))
  })
  case
}

delta <- function(expression) {
  case <- list(kind = "delta", data = "mtcars", formula = "mpg ~ wt + qsec + drat")
  found <- deltaMethod(fitted_to(case), expression)
  c(case, list(expression = expression, values = unname(unlist(found[1:2]))))
}

write_reference(c(list(
  longley = serial(data = "longley", formula = "Employed ~ GNP + Unemployed + Year"),
  `missing rows` = serial(data = "airquality", formula = "Ozone ~ Wind + Temp + factor(Month)"),
  `a mean` = serial(data = "faithful", formula = "waiting ~ 1"),
  `no intercept` = serial(data = "airquality", formula = "Temp ~ 0 + factor(Month) + Wind"),
  `an order` = serial(data = "swiss", formula = "Fertility ~ Catholic", order = "Agriculture"),
  `serial weights` = serial(data = "airquality", formula = "Temp ~ Wind", weights = "Day"),
  `serial counts` = serial(data = "airquality", formula = "Ozone ~ Wind + offset(log(Temp))",
                           family = "poisson"),
  days = panel(data = "airquality", formula = "Ozone ~ Wind + factor(Month)", unit = "Month",
               order = "Day"),
  unequal = few(data = "mtcars", formula = "mpg ~ wt + hp", cluster = "carb"),
  `few weights` = few(data = "mtcars", formula = "mpg ~ wt + hp", cluster = "carb", weights = "disp"),
  crossed = few(data = "airquality", formula = "Ozone ~ Wind + factor(Month)", cluster = "Day"),
  large = few(data = "airquality", formula = "Ozone ~ Wind + Temp", cluster = "Month"),
  effects = few(data = "airquality", formula = "Ozone ~ Wind + factor(Day)", cluster = "Day",
                jackknife = FALSE),
  `two ways` = few(data = "airquality", formula = "Ozone ~ Wind + factor(Day) + factor(Month)",
                   cluster = "Month", jackknife = FALSE),
  `weighted effects` = few(data = "airquality", formula = "Ozone ~ Wind + factor(Month)",
                           cluster = "Month", weights = "Temp", jackknife = FALSE),
  slopes = linear(data = "mtcars", formula = "mpg ~ wt * factor(am) + log(hp)",
                  equations = c("wt + wt:factor(am)1 = -5", "log(hp) = 2*wt", "(Intercept) = 40")),
  odds = linear(data = "infert", formula = "case ~ education + spontaneous + induced",
                family = "binomial",
                equations = c("education6-11yrs = education12+ yrs", "spontaneous = induced")),
  gamma = linear(data = "trees", formula = "Volume ~ poly(Girth, 2) + Height", family = "Gamma",
                 equations = "poly(Girth, 2)1 + 3*poly(Girth, 2)2")
), sapply(c(
  "-Intercept / wt", "wt * qsec^2 - sqrt(drat)", "exp(wt / qsec) + log(qsec * drat)",
  "qsec^drat + 2^wt", "pnorm(wt / 4) * dnorm(qsec)", "sin(wt) / cos(qsec) + tan(drat) - atan(wt)",
  "gamma(drat) - lgamma(qsec) + tanh(wt / 5)", "log1p(qsec) * expm1(drat) + log2(drat) / log10(qsec)"
), delta, simplify = FALSE)), "covariances")

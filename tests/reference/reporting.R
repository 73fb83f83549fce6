# What R draws in its diagnostic panels, and the numbers behind effect curves and ratios.
source("common.R")

# Read back from the device's record of the drawing calls.
drawn <- function(fit, which) {
  pdf(NULL)
  on.exit(dev.off())
  dev.control("enable")
  suppressWarnings(plot(fit, which = which))
  calls <- lapply(recordPlot()[[1]], function(entry) as.list(entry[[2]]))
  named <- function(name) Filter(function(call) identical(call[[1]]$name, name), calls)
  typed <- function(type) Filter(function(call) call[[3]] == type, named("C_plotXY"))
  xy <- function(calls) if (length(calls)) lapply(calls[[1]][[2]][c("x", "y")], signif, 9)
  line <- if (which == 2) unlist(named("C_abline")[[1]][2:3], use.names = FALSE)
  labels <- Filter(function(texts) length(texts) == 3, lapply(named("C_text"), `[[`, 3))[[1]]
  list(points = xy(typed("p")), smooth = xy(typed("l")), line = line, labels = labels)
}

fits <- list(
  lm = lm(mpg ~ wt + hp, mtcars),
  weighted = lm(mpg ~ wt, mtcars, weights = carb),
  few = lm(mpg ~ wt, head(mtcars, 9)),
  leverage_one = lm(mpg ~ wt + factor(carb), mtcars),
  binomial = glm(am ~ wt, binomial, mtcars),
  offset = glm(carb ~ wt + offset(log(gear)), quasipoisson, mtcars, weights = cyl)
)
panels <- lapply(fits, function(fit) lapply(c(1, 2, 3, 5), drawn, fit = fit))

robust <- glm(carb ~ log(wt) * factor(am) + hp + offset(log(gear)), poisson, mtcars)
ends <- transform(expand.grid(wt = range(mtcars$wt), am = 0:1), hp = mean(mtcars$hp), gear = mean(mtcars$gear))
x <- model.matrix(delete.response(terms(robust)), ends)
reach <- qnorm(0.95) * sqrt(diag(x %*% sandwich::vcovHC(robust, "HC1") %*% t(x)))
eta <- predict(robust, ends)

odds <- glm(case ~ education + spontaneous, binomial, infert)

write_reference(c(panels, list(
  effect = list(fit = unname(exp(eta)), low = unname(exp(eta - reach)), high = unname(exp(eta + reach))),
  ratios = list(
    estimate = unname(exp(coef(odds))[-1]),
    wald = unname(exp(confint.default(odds, level = 0.9))[-1, ]),
    profile = unname(exp(suppressMessages(confint(odds, level = 0.9)))[-1, ])
  )
)), "reporting")

source("common.R")
library(mgcv)

air <- dataset("airquality")
air$Month <- factor(air$Month)
air$w <- 1 + air$Day %% 3
settled <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))

# The tests read each formula, family and option from the file.
calls <- list(
  plain = list("log(Ozone) ~ Month + s(Wind) + s(Temp)", "gaussian"),
  weighted = list("Ozone ~ s(Wind, bs = 'cr') + s(Solar.R) + offset(Temp)", "gaussian", weights = "w"),
  logit = list("I(Ozone > 40) ~ s(Solar.R, k = 6) + Wind", "binomial"),
  probit = list("cbind(Day, 31 - Day) ~ s(Temp, bs = 'ps')", "binomial(link = 'probit')"),
  gamma = list("Ozone ~ te(Wind, Temp, k = 4)", "Gamma(link = 'log')"),
  quasi = list("Ozone ~ s(Wind) + s(Temp, by = w, k = 5)", "quasipoisson"),
  nb = list("Ozone ~ s(Wind) + s(Temp) + offset(log(w))", "nb"),
  nb_random = list("Ozone ~ s(Day, k = 5) + s(Month, bs = 're')", "nb"),
  tw = list("pmax(Ozone - 10, 0) ~ s(Temp)", "tw"),
  random = list("log(Ozone) ~ s(Solar.R) + s(Wind) + s(Month, bs = 're')", "gaussian"),
  select = list("sqrt(Ozone) ~ s(Wind) + s(Day, bs = 'cc') + s(Temp)", "gaussian", select = TRUE),
  levels = list("sqrt(Ozone) ~ Month + s(Wind, by = Month, k = 4)", "gaussian")
)
fit_of <- function(call) {
  air$prior <- if (is.null(call$weights)) 1 else air[[call$weights]]
  gam(as.formula(call[[1]]), eval(parse(text = call[[2]])), air, weights = prior,
      method = "REML", select = isTRUE(call$select), control = settled)
}
fits <- lapply(calls, fit_of)
new <- air[c(1, 40, 70, 100, 150), ]
cases <- Map(function(call, fit) {
  found <- summary(fit)
  terms <- predict(fit, new, type = "terms", se.fit = TRUE)
  list(
    formula = call[[1]], family = call[[2]], options = c(call[-(1:2)], method = "REML"),
    parametric = unname(found$p.table), labels = I(rownames(found$s.table)),
    smooths = unname(found$s.table), sp_labels = I(names(fit$sp)), sp = unname(fit$sp),
    figures = c(fit$gcv.ubre, fit$scale, found$r.sq, found$dev.expl, logLik(fit), fit$df.residual),
    aic = AIC(fit), predicted = unname(sapply(predict(fit, new, "response", se.fit = TRUE), c)),
    terms = unname(cbind(terms$fit, terms$se.fit))
  )
}, calls, fits)
cases$plain$text <- printed(summary(fits$plain))
cases$plain$wald <- unname(anova(fits$plain)$pTerms.table)
cases$plain$concurvity <- unname(t(concurvity(fits$plain)[1:2, -1]))
cases$nb$text <- printed(summary(fits$nb))
cases$nb$shape <- fits$nb$family$getTheta(TRUE)
cases$tw$shape <- fits$tw$family$getTheta(TRUE)
cases$random$excluded <- unname(sapply(predict(fits$random, new, se.fit = TRUE, exclude = "s(Month)"), c))
against <- function(name, formula, test) {
  small <- fit_of(replace(calls[[name]], 1, formula))
  list(formula = formula, table = unname(as.matrix(anova(small, fits[[name]], test = test))))
}
cases$plain$nested <- against("plain", "log(Ozone) ~ Month + s(Temp)", "F")
cases$nb$nested <- against("nb", "Ozone ~ s(Temp) + offset(log(w))", "Chisq")
write_reference(cases, "gam")

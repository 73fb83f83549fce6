# anova, drop1, add1, step, confint and glm.nb. Each case names a fit and a Python expression.
source("common.R")
suppressMessages({library(MASS); library(car); library(sandwich)})

mtcars <- dataset("mtcars"); airquality <- dataset("airquality"); esoph <- dataset("esoph")
warpbreaks <- dataset("warpbreaks"); trees <- dataset("trees")
fits <- list(
  unbalanced = lm(mpg ~ wt * factor(cyl) + factor(am) * factor(cyl), mtcars),
  weighted = lm(Ozone ~ Solar.R + Wind + Temp + offset(Month), airquality, weights = Day),
  aliased = lm(mpg ~ wt + hp + I(wt + hp) + qsec, mtcars),
  origin = lm(mpg ~ factor(cyl) + wt - 1, mtcars),
  rates = glm(carb ~ wt + factor(cyl) + offset(log(gear)), poisson, mtcars),
  trials = glm(cbind(ncases, ncontrols) ~ alcgp + tobgp, binomial("probit"), esoph),
  quasi = glm(breaks ~ wool * tension, quasipoisson, warpbreaks),
  gamma = glm(Volume ~ log(Girth) + Height, Gamma("log"), trees),
  nb = glm.nb(breaks ~ wool + tension, warpbreaks)
)
summed <- function(m) {
  old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old)); update(m)
}
tables <- list(); traces <- list()
table <- function(names, python, r) for (name in names) {
  m <- fits[[name]]
  value <- suppressWarnings(suppressMessages(eval(substitute(r))))
  tables[[paste0(name, ": ", python)]] <<- list(
    values = unname(as.matrix(as.data.frame(value))), rows = I(trimws(rownames(value))),
    columns = colnames(value), text = if (!is.matrix(value)) printed(value)
  )
}
trace <- function(name, python, r) {
  m <- fits[[name]]; environment(m$terms) <- environment()
  text <- capture.output(invisible(eval(substitute(r))))
  traces[[paste0(name, ": ", python)]] <<- paste(text, collapse = "\n")
}

table(names(fits), "gk.anova(m)", anova(m))
table(names(fits), "gk.anova(m, type=2)", Anova(m))
table(c("unbalanced", "origin", "quasi"), "gk.anova(m, type=3)", Anova(summed(m), type = 3))
table("quasi", "gk.anova(m, type=2, test='F')", Anova(m, test = "F"))
table(c("rates", "gamma"), "gk.anova(m, test='Rao')", anova(m, test = "Rao"))
table("gamma", "gk.anova(m, test='Cp')", anova(m, test = "Cp"))
table("rates", "gk.anova(m, test=False)", anova(m, test = FALSE))
table(c("origin", "rates"), "gk.anova(m.update('~ . - wt'), m)", anova(update(m, ~ . - wt), m))
table("rates", "gk.anova(m, m.update('~ . - wt'), test='Rao')",
      anova(m, update(m, ~ . - wt), test = "Rao"))
table(names(fits), "m.drop1('Chisq')", drop1(m, test = "Chisq"))
table(c("weighted", "quasi"), "m.drop1('F', k=3)", drop1(m, test = "F", k = 3))
table("trials", "m.drop1('Rao')", drop1(m, test = "Rao"))
table(c("unbalanced", "aliased"), "m.add1('~ . + drat * disp', 'F')",
      add1(m, ~ . + drat * disp, test = "F"))
table("rates", "m.add1(['hp', 'am'], 'Chisq')", add1(m, c("hp", "am"), test = "Chisq"))
table("nb", "m.add1('~ .^2', 'Chisq')", add1(m, ~ .^2, test = "Chisq"))
table("unbalanced", "gk.anova(m.robust('HC0'), type=2)", Anova(m, vcov. = vcovHC(m, "HC0")))
table("unbalanced", "gk.anova(m.robust('HC0'), type=3)",
      Anova(summed(m), type = 3, vcov. = vcovHC(summed(m), "HC0")))
table(names(fits), "m.confint(0.9)", confint(m, level = 0.9))
table(c("rates", "gamma"), "m.confint(0.999, 'wald')", confint.default(m, level = 0.999))

trace("unbalanced", "gk.step(m, '~ . + hp + qsec')", step(m, ~ . + hp + qsec))
trace("aliased", "gk.step(m)", step(m, direction = "both"))
trace("origin", "gk.step(m, '~ . + factor(am) * hp')", step(m, ~ . + factor(am) * hp))
trace("rates", "gk.step(m, {'lower': '~ wt', 'upper': '~ . + hp'}, k=3)",
      step(m, list(lower = ~ wt, upper = ~ . + hp), k = 3))
trace("nb", "gk.step(m, '~ .^2', 'forward')", step(m, ~ .^2, direction = "forward"))

counts <- function(m) list(
  coefficients = coef(m), errors = sqrt(diag(vcov(m))), theta = c(m$theta, m$SE.theta),
  fit = c(AIC(m), BIC(m), deviance(m), m$null.deviance),
  text = sub("(?s).*Coefficients:", "Coefficients:", printed(summary(m)), perl = TRUE)
)
small <- update(fits$nb, ~ wool)
nb <- list(
  plain = counts(fits$nb),
  weighted = counts(glm.nb(Ozone ~ Wind + offset(log(Temp)), airquality, weights = Month)),
  sqrt = counts(glm.nb(Ozone ~ Temp, airquality, link = sqrt)),
  ratio = unlist(anova(fits$nb, small)[2, 7:8]),
  table = printed(anova(fits$nb, small))
)
write_reference(c(tables, traces, list(nb = nb)), "comparisons")

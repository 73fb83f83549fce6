source("common.R")

# Each case is a call in the form that glmkit's summary prints, so that whole summaries compare.
calls <- expression(
  simple = lm(dist ~ speed, data = cars),
  collinear = lm(Employed ~ ., data = longley),
  crossed = lm(breaks ~ wool * tension, data = warpbreaks),
  sum_contrasts = lm(len ~ C(supp, sum) * log(dose), data = ToothGrowth),
  no_intercept = lm(weight ~ group - 1, data = PlantGrowth),
  weighted = lm(mpg ~ wt + factor(cyl), data = mtcars, weights = hp),
  missing_rows = lm(log(Ozone) ~ Solar.R + poly(Temp, 2), data = airquality),
  aliased = lm(yield ~ block + N * P * K, data = npk),
  nested = lm(Sepal.Length ~ Species / Petal.Width, data = iris, subset = Sepal.Width > 2.9),
  few_rows = lm(mpg ~ wt + hp, data = mtcars, subset = cyl == 6),
  gaussian = glm(Fertility ~ Education + Catholic, family = gaussian, data = swiss),
  gaussian_log = glm(Volume ~ log(Girth), family = gaussian(link = "log"), data = trees),
  gaussian_inverse = glm(mpg ~ wt, family = gaussian(link = "inverse"), data = mtcars),
  logit = glm(am ~ wt + hp, family = binomial, data = mtcars),
  probit = glm(vs ~ mpg, family = binomial(link = "probit"), data = mtcars),
  cloglog = glm(am ~ drat, family = binomial(link = "cloglog"), data = mtcars),
  cauchit = glm(vs ~ wt, family = binomial(link = "cauchit"), data = mtcars),
  trials = glm(cbind(ncases, ncontrols) ~ agegp + alcgp, family = binomial, data = esoph),
  counted = glm(Admit == "Admitted" ~ Gender + Dept, family = binomial, data = UCBAdmissions, weights = Freq),
  quasibinomial = glm(cbind(ncases, ncontrols) ~ tobgp, family = quasibinomial, data = esoph),
  poisson = glm(breaks ~ wool * tension, family = poisson, data = warpbreaks),
  rates = glm(carb ~ wt + offset(log(cyl)), family = poisson, data = mtcars, weights = gear),
  poisson_sqrt = glm(count ~ spray, family = poisson(link = "sqrt"), data = InsectSprays),
  poisson_identity = glm(carb ~ hp, family = poisson(link = "identity"), data = mtcars),
  poisson_aliased = glm(carb ~ wt + I(2 * wt) + qsec, family = poisson, data = mtcars),
  quasipoisson = glm(Ozone ~ Wind + Temp, family = quasipoisson, data = airquality),
  gamma = glm(mpg ~ wt + hp, family = Gamma, data = mtcars, weights = gear),
  gamma_log = glm(Volume ~ log(Girth) + offset(log(Height)), family = Gamma(link = "log"), data = trees),
  gamma_identity = glm(dist ~ speed - 1, family = Gamma(link = "identity"), data = cars),
  inverse_gaussian = glm(mpg ~ wt, family = inverse.gaussian, data = mtcars),
  inverse_gaussian_log = glm(len ~ supp + dose, family = inverse.gaussian(link = "log"), data = ToothGrowth)
)

UCBAdmissions <- dataset("UCBAdmissions")
text <- function(x) if (!is.null(x)) deparse1(x)

record <- function(call) {
  fit <- eval(call)
  new <- head(eval(call$data), 6)
  predicted <- suppressWarnings(predict(fit, new, type = "response", se.fit = TRUE))
  kinds <- c("deviance", "pearson", "working", "response")
  list(
    formula = text(call[[2]]), data = text(call$data), family = text(call$family),
    weights = text(call$weights), subset = text(call$subset),
    names = I(names(coef(fit))), coefficients = I(unname(coef(fit))),
    std_errors = I(unname(sqrt(diag(vcov(fit))))),
    deviance = deviance(fit), loglik = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
    residuals = sapply(kinds, function(kind) unname(head(residuals(fit, kind))), simplify = FALSE),
    predicted = unname(predicted$fit), se_fit = unname(predicted$se.fit),
    summary = printed(summary(fit))
  )
}

write_reference(lapply(calls, record), "fits")

# Discriminants, naive Bayes and multinomial fits by MASS, e1071 and nnet.
source("common.R")
library(MASS)
library(nnet)
library(e1071)

sets <- list(
  iris = dataset("iris"),
  mtcars = dataset("mtcars"),
  infert = dataset("infert"),
  airquality = dataset("airquality")
)
spread <- function(d) round(seq(1, nrow(d), length.out = 6))
complete <- function(formula, d) d[complete.cases(d[all.vars(terms(formula, data = d))]), ]
described <- function(formula, data, options, d) {
  list(formula = deparse1(formula), data = data, options = options,
       places = spread(d) - 1)
}

discriminant <- function(model, formula, data, ...) {
  d <- complete(formula, sets[[data]])
  m <- do.call(model, list(formula, d, ...))
  c(described(formula, data, list(..., subset = NULL), d), list(
    model = model, prior = unname(m$prior), means = unname(m$means),
    scaling = if (model == "lda") unname(abs(m$scaling)),
    prob = unname(predict(m, d)$posterior[spread(d), ])
  ))
}

bayes <- function(formula, data, laplace = 0) {
  d <- complete(formula, sets[[data]])
  frame <- model.frame(formula, d)
  m <- naiveBayes(frame[-1], frame[[1]], laplace = laplace)
  c(described(formula, data, list(laplace = laplace), d), list(
    model = "naive_bayes", tables = lapply(m$tables, function(table) unname(unclass(table))),
    prob = unname(predict(m, frame[-1], type = "raw")[spread(d), ])
  ))
}

softmax <- function(formula, data, weights = NULL) {
  d <- complete(formula, sets[[data]])
  d$w <- if (is.null(weights)) 1 else d[[weights]]
  m <- multinom(formula, d, w, reltol = 1e-16, abstol = 0, maxit = 5000, trace = FALSE, Hess = TRUE)
  c(described(formula, data, list(weights = weights), d), list(
    model = "multinom", coefficients = unname(coef(m)), vcov = unname(vcov(m)),
    names = rownames(vcov(m)), fit = c(deviance(m), logLik(m), AIC(m), BIC(m)),
    prob = unname(fitted(m)[spread(d), ])
  ))
}

iris <- sets$iris
write_reference(list(
  lda = discriminant("lda", Species ~ ., "iris"),
  lda_prior = discriminant("lda", Species ~ ., "iris", prior = c(0.1, 0.2, 0.7)),
  lda_mle = discriminant("lda", cyl ~ wt + log(hp), "mtcars", method = "mle"),
  lda_factors = discriminant("lda", case ~ education * age + factor(induced), "infert"),
  lda_missing = discriminant("lda", Month ~ Ozone + Temp, "airquality"),
  lda_collinear = discriminant("lda", cyl ~ wt + hp + I(wt - hp / 50), "mtcars"),
  lda_cells = discriminant("lda", cyl ~ wt + factor(am):factor(vs), "mtcars"),
  lda_origin = discriminant("lda", cyl ~ 0 + factor(am) + wt, "mtcars"),
  wide = local({
    m <- lda(cyl ~ ., sets$mtcars[c(1:6, 27:29), ])
    list(scaling = unname(abs(m$scaling)), prob = unname(predict(m, sets$mtcars[7:12, ])$posterior))
  }),
  qda = discriminant("qda", Species ~ ., "iris"),
  qda_mle = discriminant("qda", cyl ~ wt + hp, "mtcars", method = "mle", prior = c(0.5, 0.3, 0.2)),
  qda_factors = discriminant("qda", case ~ education + age + factor(induced), "infert"),
  bayes = bayes(Species ~ ., "iris"),
  bayes_zeros = bayes(factor(am) ~ wt + factor(gear), "mtcars"),
  bayes_laplace = bayes(factor(gear) ~ ordered(cyl) + qsec + I(vs == 1), "mtcars", 0.5),
  multinom = softmax(Species ~ Sepal.Width, "iris"),
  multinom_factors = softmax(induced ~ education + age + factor(case), "infert"),
  multinom_weights = softmax(gear ~ qsec, "mtcars", "carb"),
  multinom_missing = softmax(Month ~ log(Ozone) + Wind, "airquality"),
  multinom_origin = softmax(Species ~ 0 + Sepal.Width, "iris"),
  printed = list(
    lda = printed(lda(Species ~ ., iris)),
    qda = printed(qda(Species ~ ., iris)),
    multinom = printed(summary(multinom(Species ~ Sepal.Width, iris, trace = FALSE)))
  )
), "classifiers")

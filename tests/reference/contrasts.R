# Contrasts, adjustments, weights and trends of emmeans, and multivariate t probabilities.
source("common.R")
suppressMessages({library(emmeans); library(mvtnorm); library(sandwich); library(nnet)})
set.seed(1)

uneven <- "!(breaks %in% c(26, 29, 30, 21, 70))"
models <- list(
  warp = list(data = "warpbreaks", formula = "breaks ~ wool * tension", subset = uneven),
  counts = list(data = "warpbreaks", formula = "breaks ~ wool * tension", subset = uneven, family = "poisson"),
  sprays = list(data = "InsectSprays", formula = "sqrt(count) ~ spray"),
  cars = list(data = "mtcars", formula = "mpg ~ factor(cyl) * log(wt) + factor(gear) * vs + hp", weights = "carb"),
  robust = list(data = "mtcars", formula = "mpg ~ factor(gear) * poly(wt, 2) + hp", robust = "HC1"),
  logged = list(data = "mtcars", formula = "log(mpg) ~ factor(cyl) * wt + factor(am) * hp + wt:hp"),
  rates = list(data = "mtcars", formula = "carb ~ factor(cyl) * wt + factor(am) + offset(log(wt))", family = "poisson"),
  odds = list(data = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp", family = "binomial"),
  nested = list(data = "mtcars", formula = "mpg ~ factor(am) / factor(gear) + factor(vs)"),
  empty = list(data = "warpbreaks", formula = "breaks ~ wool * tension", subset = "wool == 'A' | tension != 'H'"),
  classes = list(data = "warpbreaks", formula = "tension ~ wool * breaks", family = "multinom")
)

fit_of <- function(model) {
  data <- dataset(model$data)
  if (!is.null(model$subset)) data <- data[eval(str2lang(model$subset), data), ]
  arguments <- list(as.formula(model$formula), data = data)
  if (!is.null(model$weights)) arguments$weights <- data[[model$weights]]
  if (is.null(model$family)) return(do.call(lm, arguments))
  if (model$family == "multinom") return(do.call(multinom, c(arguments, trace = FALSE, reltol = 1e-15, maxit = 5000)))
  do.call(glm, c(arguments, family = model$family, list(control = list(epsilon = 1e-13))))
}

# Each case holds the arguments of glmkit's emmeans().
case <- function(...) {
  found <- with_step(1e-4, ...)
  # emtrends takes a difference to one side, so the mean of both sides is far nearer the slope.
  if (!is.null(found$options$trend)) found$values <- (found$values + with_step(-1e-4, ...)$values) / 2
  found
}
with_step <- function(step, model, term, ...) {
  given <- list(...)
  fit <- fit_of(models[[model]])
  arguments <- list(fit, reformulate(term), at = as.list(given$at), weights = given$weights)
  if (!is.null(models[[model]]$robust)) arguments$vcov. <- vcovHC(fit, models[[model]]$robust)
  if (model == "classes") arguments$df <- Inf
  if (model == "empty") arguments["nesting"] <- list(NULL)
  found <- if (is.null(given$trend)) do.call(emmeans, c(arguments, type = given$type)) else {
    do.call(emtrends, c(arguments, var = given$trend, delta.var = step, regrid = given$type))
  }
  adjust <- given$adjust
  if (identical(adjust, "dunnett") || is.null(adjust) && identical(given$contrast, "trt.vs.ctrl")) adjust <- "mvt"
  if (!is.null(given$contrast)) {
    found <- do.call(contrast, c(list(found, given$contrast), ref = given$ref))
  }
  table <- as.data.frame(do.call(summary, c(list(found, infer = TRUE), adjust = adjust)))
  first <- which(names(table) == "SE") - 1
  values <- table[first:ncol(table)]
  values$null <- NULL
  is_sampled <- any(grepl("mvt", attr(table, "mesg")))
  list(model = models[[model]], term = term, options = given, is_sampled = is_sampled,
       labels = if (!is.null(given$contrast)) I(as.character(table$contrast)), values = unname(as.matrix(values)))
}

own <- list(low = c(1, -0.5, -0.5), rest = c(0, 1, -1))
cases <- suppressMessages(list(
  revpairwise = case("sprays", "spray", contrast = "revpairwise"),
  control = case("warp", "tension", contrast = "trt.vs.ctrl"),
  "other control" = case("warp", "tension | wool", contrast = "trt.vs.ctrl", ref = "M"),
  "control of two" = case("warp", "tension * wool", contrast = "trt.vs.ctrl", adjust = "sidak"),
  "correlated control" = case("odds", "agegp", contrast = "trt.vs.ctrl", type = "response"),
  consec = case("sprays", "spray", contrast = "consec"),
  "consec ratios" = case("counts", "tension | wool", contrast = "consec", type = "response"),
  "consec tukey" = case("sprays", "spray", contrast = "consec", adjust = "tukey"),
  "pairs dunnett" = case("cars", "cyl", contrast = "pairwise", adjust = "dunnett"),
  poly = case("odds", "agegp", contrast = "poly"),
  "poly ratios" = case("counts", "tension | wool", contrast = "poly", type = "response", adjust = "holm"),
  holm = case("odds", "agegp | tobgp", contrast = "pairwise", adjust = "holm", at = list(tobgp = c("10-19", "30+"))),
  fdr = case("sprays", "spray", contrast = "pairwise", adjust = "fdr"),
  "fdr by" = case("warp", "tension | wool", contrast = "pairwise", adjust = "fdr"),
  bonferroni = case("cars", "gear | vs", contrast = "consec", adjust = "bonferroni"),
  none = case("warp", "tension", contrast = "pairwise", adjust = "none"),
  own = case("warp", "tension | wool", contrast = own),
  "own ratios" = case("counts", "tension", contrast = own, type = "response", adjust = "dunnett"),
  "own sum" = case("counts", "tension", contrast = list(both = c(0.5, 0.5, 0), rest = c(0, 1, -1)), type = "response"),
  "adjusted means" = case("counts", "tension | wool", adjust = "bonferroni", type = "response"),
  "empty cell" = case("empty", "tension | wool", contrast = "pairwise", adjust = "holm"),
  proportional = case("cars", "cyl", weights = "proportional"),
  "proportional at" = case("cars", "vs", weights = "proportional", at = list(wt = 2:3, cyl = c(4, 6))),
  "proportional set" = case("cars", "cyl", weights = "proportional", at = list(vs = 1)),
  "proportional trials" = case("odds", "alcgp", weights = "proportional", type = "response"),
  "proportional nested" = case("nested", "am", weights = "proportional"),
  "proportional crossed" = case("nested", "vs", weights = "proportional"),
  cells = case("cars", "cyl", weights = "cells", contrast = "pairwise"),
  "cells empty" = case("cars", "cyl * gear", weights = "cells"),
  "cells at" = case("logged", "am", weights = "cells", at = list(wt = 2:3, cyl = c(4, 8))),
  "cells estimable" = case("empty", "wool", weights = "cells"),
  trend = case("cars", "cyl", trend = "wt"),
  "trend of a function" = case("cars", "cyl", trend = "log(wt)", contrast = "pairwise"),
  "trend at" = case("robust", "wt | gear", trend = "wt", at = list(wt = 2:4), contrast = "consec", adjust = "sidak"),
  "trend robust" = case("robust", "gear", trend = "wt", contrast = "trt.vs.ctrl"),
  "trend overall" = case("logged", "1", trend = "hp", weights = "proportional"),
  "trend logged" = case("logged", "cyl", trend = "wt", type = "response"),
  "trend rate" = case("rates", "cyl", trend = "wt"),
  "trend count" = case("rates", "cyl", trend = "wt", type = "response", contrast = "pairwise"),
  "trend classes" = case("classes", "wool | tension", trend = "breaks"),
  "classes consec" = case("classes", "tension | wool", contrast = "consec", adjust = "holm"),
  "classes weighted" = case("classes", "tension", weights = "proportional")
))
names(cases) <- paste("emmeans", names(cases))

# The chance that the largest |t| passes each height, for contrasts of correlated means.
largest <- function(contrasts, covariance, df) {
  correlation <- cov2cor(contrasts %*% covariance %*% t(contrasts))
  count <- nrow(correlation)
  heights <- c(1, 2, 2.6, 3.2)
  inside <- lapply(heights, function(h) {
    pmvt(rep(-h, count), rep(h, count), df = df, corr = correlation, algorithm = GenzBretz(2e6, 2e-6))
  })
  list(correlation = correlation, df = if (df) df else Inf, heights = heights,
       tails = 1 - unlist(inside), error = max(sapply(inside, attr, "error")))
}
control <- function(k) cbind(-1, diag(k - 1))
tangled <- function(k) diag(seq(0.3, 2, length.out = k)) + tcrossprod(matrix(sin(seq_len(2 * k)^2), k)) / 2
laws <- list(
  "largest unbalanced" = largest(control(5), diag(1 / c(2, 5, 40, 9, 300)), 7),
  "largest correlated" = largest(control(7), tangled(7), 12),
  "largest consecutive" = largest(diff(diag(6)), tangled(6), 0)
)

write_reference(c(cases, laws), "contrasts")

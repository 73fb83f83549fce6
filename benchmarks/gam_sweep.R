# R's side of gam_sweep.py: fits the models that a folder lists, and writes an answer for each.
suppressMessages(library(mgcv))
folder <- commandArgs(TRUE)[1]

additive <- function(model, data) {
  family <- eval(parse(text = model$family))
  # An aliased column would change mgcv's criterion by a constant, and a little of its search.
  formula <- as.formula(sub("twice + ", "", model$formula, fixed = TRUE))
  fit <- gam(formula, family, data, weights = n, method = "REML", select = model$select)
  found <- summary(fit)
  predicted <- predict(fit, se.fit = TRUE)
  loglik <- c(logLik(fit))
  # For this family logLik() takes the deviance to be as it is at the ML dispersion, not at REML's.
  if (fit$family$family == "inverse.gaussian") loglik <- loglik + (sum(data$n) - fit$deviance / fit$reml.scale) / 2
  list(
    reml = fit$gcv.ubre, eta = c(predicted$fit), se = c(predicted$se.fit), scale = fit$scale,
    shape = if (is.null(fit$family$getTheta)) 0 else fit$family$getTheta(TRUE),
    edf = found$s.table[, 1], ref_df = found$s.table[, 2], p = found$s.table[, 4],
    loglik = loglik, df = attr(logLik(fit), "df"), r_squared = found$r.sq
  )
}

for (model in jsonlite::read_json(file.path(folder, "models.json"))) {
  data <- read.csv(file.path(folder, paste0(model$name, ".csv")), stringsAsFactors = TRUE)
  answer <- tryCatch(
    suppressWarnings(additive(model, data)),
    error = function(e) list(error = conditionMessage(e))
  )
  path <- file.path(folder, paste0(model$name, ".json"))
  jsonlite::write_json(answer, path, digits = I(12), auto_unbox = TRUE, na = "null")
}

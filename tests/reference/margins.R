# Average effects by group, at values, on other rows and as ratios, from their definitions.
source("common.R")
suppressMessages({library(numDeriv); library(sandwich)})

models <- list(
  logit = list(data = "infert", formula = "case ~ education * spontaneous + log(age) + I(induced > 0)", family = "binomial"),
  counts = list(data = "mtcars", formula = "carb ~ am * wt + factor(cyl) + offset(log(disp))", family = "quasipoisson", weights = "gear"),
  trials = list(data = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + alcgp", family = "binomial"),
  clustered = list(data = "ToothGrowth", formula = "len ~ supp * log(dose)", family = "gaussian", cluster = "floor(len) %% 9")
)

# `ends` are the two changes of the data that are compared; a slope's are a `step` to each side.
case <- function(name, variable, ends, step = 0.5, ...) {
  model <- models[[name]]
  given <- list(...)
  data <- dataset(model$data)
  arguments <- list(as.formula(model$formula), model$family, data, control = list(epsilon = 1e-14))
  if (!is.null(model$weights)) arguments$weights <- data[[model$weights]]
  fit <- do.call(glm, arguments)
  covariance <- if (is.null(model$cluster)) vcov(fit) else vcovCL(fit, eval(str2lang(model$cluster), data), "HC0")
  data$weight <- weights(fit)
  if (!is.null(given$newdata)) data <- data[eval(str2lang(given$newdata), data), ]
  groups <- if (is.null(given$by)) list(data) else split(data, rev(data[given$by]), drop = TRUE)
  values <- if (is.null(given$at)) data.frame(unused = 0) else expand.grid(rev(given$at), stringsAsFactors = FALSE)
  is_ratio <- identical(given$comparison, "ratio")
  effect <- function(coefficients, rows) {
    fit$coefficients <- coefficients
    means <- sapply(ends, function(end) {
      rows[[variable]] <- eval(end, rows)
      weighted.mean(predict(fit, rows, type = "response"), rows$weight)
    })
    if (is_ratio) diff(log(means)) else diff(means) / (2 * step)
  }
  found <- NULL
  for (i in seq_len(nrow(values))) for (rows in groups) {
    rows[names(values)] <- as.list(values[i, , drop = FALSE])
    gradient <- grad(effect, coef(fit), rows = rows, method.args = list(d = 1e-2, r = 3))
    found <- rbind(found, c(effect(coef(fit), rows), sqrt(gradient %*% covariance %*% gradient)))
  }
  list(model = model, variable = variable, options = given, values = found)
}
slope <- function(name, variable, ...) {
  x <- as.name(variable)
  case(name, variable, list(bquote(.(x) - 1e-4), bquote(.(x) + 1e-4)), 1e-4, ...)
}

write_reference(list(
  "slope by" = slope("logit", "age", by = "education"),
  "slope by others" = slope("counts", "wt", by = c("vs", "cyl")),
  "slope at" = slope("logit", "age", at = list(age = c(25, 40), education = c("0-5yrs", "12+ yrs"))),
  "slope at an offset" = slope("counts", "wt", at = list(disp = c(100, 200)), by = "am"),
  "slope on new rows" = slope("counts", "wt", newdata = "hp > 100", by = "vs"),
  "level by" = case("clustered", "supp", list("OJ", "VC"), by = "dose"),
  "level on new rows" = case("trials", "alcgp", list("0-39g/day", "120+"), newdata = "alcgp == '40-79'", by = "tobgp"),
  "lift" = case("clustered", "supp", list("OJ", "VC"), comparison = "ratio"),
  "lift of a switch" = case("counts", "am", list(0, 1), comparison = "ratio", by = "cyl", at = list(wt = 2:3)),
  "ratio of levels" = case("logit", "education", list("0-5yrs", "12+ yrs"), comparison = "ratio", by = "induced"),
  "ratio by trials" = case("trials", "agegp", list("25-34", "75+"), comparison = "ratio", by = "alcgp"),
  "ratio of a rise" = case("logit", "age", list(quote(age), quote(age + 1)), comparison = "ratio", newdata = "parity > 2")
), "margins")

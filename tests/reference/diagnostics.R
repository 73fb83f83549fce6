source("common.R")
source("diagnostic_cases.R")
suppressMessages({library(sandwich); library(emmeans)})
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)

diagnose <- function(case) {
  m <- fit_of(case)
  b <- na.omit(coef(m))
  slopes <- names(b) != "(Intercept)"
  described <- function(v) list(
    errors = head(unname(sqrt(diag(v))), 8),
    f = tryCatch(drop(b[slopes] %*% solve(v[slopes, slopes], b[slopes])) / sum(slopes), error = function(e) NA)
  )
  data <- m$call$data[rownames(model.frame(m)), ]
  case$hc <- sapply(paste0("HC", 0:3), function(type) described(vcovHC(m, type)), simplify = FALSE)
  case$clustered <- sapply(case$clusters, simplify = FALSE, function(by) {
    described(vcovCL(m, cluster = model.frame(reformulate(by), data)))
  })
  case$influence <- unname(head(cbind(hatvalues(m), cooks.distance(m), rstandard(m), rstudent(m), dffits(m))))
  case$vif <- tryCatch(unname(as.matrix(suppressMessages(car::vif(m)))[, 1]), error = function(e) NULL)
  case
}

# By the definition: differences of mean predictions, and their numerical Jacobian.
margins_of <- function(case) {
  m <- fit_of(case)
  data <- m$call$data[rownames(model.frame(m)), ]
  b <- na.omit(coef(m))
  shares <- if (is.null(weights(m))) rep(1, nrow(data)) else weights(m)
  mean_at <- function(name, value) {
    data[[name]][] <- value
    frame <- model.frame(delete.response(terms(m)), data, xlev = m$xlevels)
    x <- model.matrix(delete.response(terms(m)), frame, contrasts.arg = m$contrasts)[, names(b)]
    offset <- if (is.null(case$offset)) 0 else eval(str2lang(case$offset), data)
    if (!is.null(model.offset(frame))) offset <- offset + model.offset(frame)
    eta <- drop(x %*% b) + offset
    c(weighted.mean(family(m)$linkinv(eta), shares), colSums(x * family(m)$mu.eta(eta) * shares) / sum(shares))
  }
  effects <- list()
  for (name in all.vars(reformulate(labels(terms(m))))) {
    x <- data[[name]]
    if (is.numeric(x) && !grepl(paste0("factor(", name), case$formula, fixed = TRUE)) {
      h <- 1e-5 * sd(x)
      effects[[name]] <- (mean_at(name, x + h) - mean_at(name, x - h)) / (2 * h)
    } else {
      levels <- head(sort(unique(x)), 4)
      for (k in seq_along(levels)[-1]) {
        effects[[paste0(name, levels[k])]] <- mean_at(name, levels[k]) - mean_at(name, levels[1])
      }
    }
  }
  v <- vcov(m, complete = FALSE)
  case$margins <- lapply(effects, function(e) unname(c(e[1], sqrt(e[-1] %*% v %*% e[-1]))))
  case
}

means_of <- function(case) {
  grid <- emmeans(fit_of(case), reformulate(case$term), at = as.list(case$at), type = case$type, nesting = NULL)
  numbers <- function(grid) {
    table <- as.data.frame(summary(grid, infer = TRUE))
    table$null <- NULL
    unname(as.matrix(head(table[ncol(table) - c(6, 5, 3:0)], 8)))
  }
  case$means <- numbers(grid)
  case$pairs <- numbers(pairs(grid))
  case$contrasts <- head(as.character(summary(pairs(grid))$contrast), 8)
  case
}

model <- function(data, formula, ...) list(data = data, formula = formula, ...)
models <- list(
  lm = model("mtcars", "mpg ~ log(wt) * hp + factor(cyl) + am", clusters = "carb"),
  weighted = model("airquality", "Ozone ~ poly(Wind, 2) + Temp * factor(Month)", weights = "Day", clusters = c("Day", "Day + Month")),
  aliased = model("mtcars", "mpg ~ wt + I(2 * wt) + qsec", clusters = "hp > 100"),
  probit = model("esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp", family = "binomial", link = "probit", clusters = "tobgp"),
  gamma = model("trees", "Volume ~ log(Girth) + Height", family = "Gamma", link = "log", clusters = "Height"),
  quasi = model("panel", "y ~ kind * x + open + year + offset(log(size))", family = "quasipoisson", clusters = "firm + site + year"),
  nb = model("warpbreaks", "breaks ~ wool + tension", family = "nb", clusters = "breaks %% 7"),
  levels = model("panel", "y ~ x + year + firm + kind", weights = "size", clusters = c("site", "firm", "year", "firm + site")),
  logit = model("panel", "won ~ x + year + firm", family = "binomial", clusters = "site"),
  slopes = model("panel", "y ~ firm * x + interaction(kind, open)", family = "poisson", offset = "log(size)", clusters = "site")
)
means <- function(name, term, type = "link", ...) c(if (is.list(name)) name else models[[name]], list(term = term, type = type, ...))
grids <- list(
  covariates = means("lm", "cyl"),
  two = means("lm", "cyl * am"),
  at = means("weighted", "Month | Temp", at = list(Temp = c(60, 80))),
  probit = means("probit", "alcgp", "response"),
  ratios = means("quasi", "kind | open", "response"),
  nb = means("nb", "tension", "response"),
  levels = means("levels", "firm"),
  odds = means("logit", "firm", "response"),
  offset = means(model("panel", "y ~ kind + x", family = "poisson", offset = "log(size)"), "kind"),
  logged = means(model("warpbreaks", "log(breaks) ~ wool * tension"), "tension", "response"),
  shifted = means(model("panel", "log(y + 1) ~ kind + x"), "kind", "response"),
  inverse = means(model("warpbreaks", "breaks ~ wool + tension", family = "Gamma"), "tension", "response"),
  empty = means(model("warpbreaks", "breaks ~ wool * tension", subset = "wool == 'A' | tension != 'H'"), "tension")
)

ranges <- expand.grid(q = c(0.5, 3, 6), count = c(3, 20), df = c(2, 10, 500, Inf))
ranges$tail <- ptukey(ranges$q, ranges$count, ranges$df, lower.tail = FALSE)

prefixed <- function(prefix, cases) setNames(cases, paste(prefix, names(cases)))
if (sys.nframe() == 0) write_reference(c(
  prefixed("diagnose", lapply(models, diagnose)),
  prefixed("margins", lapply(models, margins_of)),
  prefixed("emmeans", lapply(grids, means_of)),
  list(ranges = unname(as.matrix(ranges)))
), "diagnostics")

source("common.R")
library(fixest)
setFixest_notes(FALSE)

set.seed(1)
n <- 160
noise <- function() round(rnorm(n), 3)
d <- data.frame(id = rep(1:20, each = 8), t = 1:8, x = noise(), z = noise(), z2 = noise(), z3 = noise())
d <- within(d, {
  g <- (id - 1) %/% 4
  f <- sample(c("a", "b", "c"), n, TRUE)
  w <- round(runif(n) + 0.5, 2)
  e <- z + 0.3 * z2 + noise()
  e2 <- z2 - z3 + noise()
  y <- x + e + id / 10 + noise()
  count <- rpois(n, exp(x / 2)) * (id != 3)
  hit <- ifelse(id == 4, 1, rbinom(n, 1, plogis(x)))
  x[5] <- NA
  id[n] <- 99
})
d <- d[-c(11, 30, 31), ]

case <- function(formula, vcov, robust, family = NULL, weights = NULL, offset = NULL) {
  column <- function(name) if (length(name)) d[[name]]
  given <- list(as.formula(formula), d, vcov = vcov, fixef.tol = 1e-11)
  given <- c(given, list(weights = column(weights), offset = column(offset)))
  m <- if (is.null(family)) do.call(feols, given) else do.call(feglm, c(given, family = family, glm.tol = 1e-12))
  list(
    formula = formula, robust = robust, options = list(family = family, weights = weights, offset = offset),
    names = I(names(coef(m))), table = unname(as.matrix(coeftable(m))[, c(1, 2, 4), drop = FALSE]), rows = nobs(m),
    shares = if (is.null(family) && !length(m$iv_endo_names) && is.null(offset)) unname(r2(m, c("r2", "ar2", "wr2")))
  )
}
by <- function(ways) list(cluster = ways)
fits <- list(
  iid = case("y ~ x + f | id + t", "iid", NULL, weights = "w"),
  hetero = case("y ~ x | id + t", "hetero", list(type = "HC1"), offset = "z"),
  nested = case("y ~ x | id + t", ~g, by("g"), weights = "w"),
  two_ways = case("y ~ x + z | id + t", ~ id + t, by("id + t")),
  crossing = case("y ~ x | id + t^g", ~f, by("f")),
  combined = case("y ~ x | t", ~ g^f, by("g^f")),
  slopes = case("y ~ x | id[z] + t", ~id, by("id")),
  slopes_alone = case("y ~ x | g[[z, z2]]", "iid", NULL),
  plain = case("y ~ x * f", ~id, by("id")),
  newey_west = case("y ~ x + z | id", NW(2) ~ id + t, list(order = "t", unit = "id", lags = 2)),
  newey_west_default = case("y ~ x | id + t", NW ~ id + t, list(order = "t", unit = "id")),
  driscoll_kraay = case("y ~ x + z | id + t", DK ~ t, list(order = "t")),
  events = case("y ~ i(t, x, ref = 3) | id + t", ~id, by("id")),
  two_stages = case("y ~ x | id + t | e + e2 ~ z + z2 + z3", "iid", NULL, weights = "w"),
  clustered_stages = case("y ~ x | id | e ~ z + f", ~id, by("id")),
  bare_stages = case("y ~ 1 | e ~ z", "hetero", list(type = "HC1")),
  poisson = case("count ~ x | id + t", "iid", NULL, "poisson", offset = "z"),
  clustered_poisson = case("count ~ x + f | id + t", ~g, by("g"), "poisson", weights = "w"),
  hetero_poisson = case("count ~ x | id", "hetero", list(type = "HC1"), "poisson"),
  clustered_quasi = case("count ~ x | id", ~id, by("id"), "quasipoisson"),
  quasi = case("count ~ x | id", "iid", NULL, "quasipoisson"),
  gamma = case("w ~ x | id", "iid", NULL, "Gamma"),
  disconnected = case("y ~ x | id + t^g", "iid", NULL),
  logit = case("hit ~ x | id", ~id, by("id"), "binomial")
)
adjusted <- suppressWarnings(list(
  events = case("y ~ x + i(t, z, ref = 3) | id + t", ~ id + t, by("id + t")),
  intercept = case("y ~ I(x + 5) + i(t, z)", ~ g + t, by("g + t"), weights = "w"),
  poisson = case("count ~ x + i(t, z) | id", ~ id + t, by("id + t"), "poisson")
))

m <- feols(y ~ x | id + t | e + e2 ~ z + z2 + z3, d, weights = ~w, fixef.tol = 1e-11)
tests <- lapply(fitstat(m, ~ ivf + wh + sargan), function(test) c(test$stat, test$p))
terms <- c(
  "i(t)", "0 + i(f)", "i(t, x)", "i(t, ref = c(1, 8))", "i(f, ref = TRUE)", "i(t, x > 0, keep = 2:4)",
  "i(f, log(w), 'b')", "i(f, i.g)", "i(t, f, ref = 2, ref2 = 'a')", "i(f, keep = 'b'):x",
  "i(t, bin = list(low = 1:3))", "i(t, x, ref = 1, bin = list('9' = 2:3, high = 7:8))",
  "i(t, bin = list(2:4, 6:7))", "i(t, x, bin = list('-1' = c(2, 7, 20)))", "i(f, x, bin = list(z = 'a'))",
  "i(t, bin = .(low = 1:3), ref = 'low')", "i(f, i.t, bin2 = list(a = 1:4, b = 5:8))"
)
indicators <- lapply(setNames(terms, terms), function(term) as.list(coef(feols(as.formula(paste("y ~", term)), d))))
write_reference(list(data = as.list(d), fits = fits, adjusted = adjusted, tests = unname(tests), indicators = indicators), "panels")

# Smooth terms, judged by what does not depend on their basis: mgcv's fit at fixed strengths.
source("common.R")
suppressMessages(library(mgcv))
set.seed(1)

rows <- function(n, reach) {
  data.frame(
    x = round(2.5 + reach * runif(n, -1.5, 1.5), 3), z = round(reach * rnorm(n), 3),
    w = round(rexp(n), 3), tied = round(3 * rexp(n)), g = factor(rep_len(letters[1:3], n)),
    h = factor(rep_len(c("u", "v"), n)), many = factor(sprintf("m%02d", rep_len(1:50, n)))
  ) |> transform(o = ordered(g))
}
d <- rows(260, 1) |> transform(y = round(sin(2 * x) + x * z + w + rnorm(260), 3))
new <- rows(12, 2)

formulas <- c(
  "s(x)", "s(x, k = 20)", "s(x, k = 3)", "s(tied, k = 6)", "s(log(w + 1))", "s(x, m = 1)",
  "s(x, m = 3)", "s(x, k = 5, fx = TRUE)", 's(x, bs = "ts")', 's(x, bs = "cr")',
  's(tied, bs = "cr", k = 5)', 's(x, bs = "cc")', 's(x, bs = "ps")', 's(x, bs = "ps", m = 1)',
  's(x, bs = "ps", m = c(3, 1), k = 12)', 's(x, bs = "ps", m = c(2, 0))', "s(x, z)",
  "s(x, z, m = 3, k = 15)", "s(x, z, w, k = 20)", "s(x, z, w, m = 2, k = 12)",
  "s(x) + g + s(z) + w", "0 + g + s(x)", "g + s(x, by = g)", "s(x, by = g)", "s(x, by = z)",
  "o + s(x) + s(x, by = o)", "s(x, k = 4, by = many)", "te(x, z)", "te(x, z, k = c(4, 6))",
  'te(x, z, bs = c("cc", "ps"))', 'te(x, z, bs = "tp")', "te(x, z, w, k = 3)", "te(x)",
  "te(x, z, fx = c(TRUE, FALSE), k = 4)", "te(x, z, w, d = c(2, 1), k = c(6, 3))",
  "h + te(x, z, k = 3, by = h)", "te(x, z, k = 3, by = w)", "ti(x) + ti(z) + ti(x, z)",
  's(x) + ti(x, z, bs = c("tp", "cc"))', 'ti(x, z, bs = "ps")', "ti(x, z, k = 3, by = w)",
  's(g, bs = "re")', 's(many, bs = "re") + s(x)', 's(many, z, bs = "re")', 's(z, g, bs = "re")',
  's(g, h, bs = "re")', 's(g, bs = "re", by = h)', 's(many, bs = "re", by = z)'
)
knots <- list(
  's(x, bs = "cc", k = 6)' = c(0, 5), 's(x, bs = "ps", k = 7)' = c(0, 5),
  's(x, bs = "cr", k = 4)' = c(1.5, 2, 3, 3.5), 's(x, bs = "cc", k = 5)' = c(0, 2, 3, 4, 6),
  # On evenly spaced knots, rounding would choose the unit of sp.
  "s(x, k = 6)" = seq(1, 2, length.out = 13)^2
)

case <- function(side) {
  given <- if (side %in% names(knots)) list(x = knots[[side]])
  setup <- gam(as.formula(paste("y ~", side)), data = d, knots = given, fit = FALSE)
  sp <- rep_len(c(0.05, 2, 0.4), length(setup$S))
  m <- gam(G = setup, sp = if (length(sp)) sp, method = "REML", scale = 1)
  list(
    knots = given, sp = I(sp), last = tail(names(coef(m)), 1), size = length(coef(m)),
    intercept = unname(coef(m)[1]), labels = I(sapply(m$smooth, `[[`, "label")),
    edf = I(sapply(m$smooth, function(s) sum(m$edf[s$first.para:s$last.para]))),
    predicted = as.vector(predict(m, new)), score = unname(m$gcv.ubre)
  )
}
fits <- sapply(c(formulas, names(knots)), case, simplify = FALSE)

# These have unpenalised columns twice over, of which mgcv leaves out others than we do.
nested <- c("x + s(x)", "s(x) + s(x, z)", "s(x) + s(z) + te(x, z)", "g + s(x) + s(x, by = g)")
nested <- lapply(sapply(nested, case, simplify = FALSE), `[`, c("sp", "predicted"))
write_reference(c(list(data = as.list(d), new = as.list(new), nested = nested), fits), "smooths")

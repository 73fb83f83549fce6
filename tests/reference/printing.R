# Values beside the text that R prints for them.
# `Rscript printing.R 500 /some/folder/printing` writes 500 random cases of each kind instead.
source("common.R")
arguments <- commandArgs(trailingOnly = TRUE)
count <- if (length(arguments)) as.integer(arguments[1]) else 8
topic <- if (length(arguments)) arguments[2] else "printing"
set.seed(1)
options(warn = -1)

# Seventeen digits, because a tie in rounding hangs on the last bit.
exact <- function(x) I(sub("^NA$", "NaN", sprintf("%.17g", as.numeric(x))))
pick <- function(x) x[[sample.int(length(x), 1)]]
several <- function(name, make, n = count) {
  setNames(lapply(seq_len(n), function(i) make()), paste(name, seq_len(n)))
}
frame_of <- function(x) {
  x <- as.data.frame(x)
  column <- function(v) if (is.double(v) || anyNA(v)) list(float = exact(v)) else list(other = I(v))
  list(index = I(rownames(x)), headers = I(names(x)), columns = unname(lapply(x, column)))
}

random_numbers <- function(n = pick(1:5)) {
  x <- rnorm(n) * 10^(pick(c(-8:8, -101, 99, -280)) + runif(n, 0, pick(c(0, 2, 6))))
  x <- signif(x, pick(c(1:6, 15, 15)))
  odd <- runif(n) < 0.15
  replace(x, odd, sample(c(0, NA, Inf, -Inf, 99999.7, 0.15, 1e5, 1e-4, 9.9996), sum(odd), TRUE))
}

number_case <- function() {
  x <- random_numbers()
  digits <- pick(1:7)
  p <- sample(c(signif(10^-rexp(4, pick(c(1, 0.2))), pick(c(1, 2, 9))), 0, 1, 1e-4, NA), pick(1:5))
  list(
    x = exact(x), digits = digits, format = I(format(x, digits = digits)),
    format_c = I(vapply(replace(x, is.na(x), NaN), formatC, "", digits = digits)),
    zapped = exact(zapsmall(x, digits)), rounded = exact(round(x, digits)),
    p = exact(p), format_p = I(format.pval(p, digits))
  )
}

random_name <- function(longest = pick(c(4, 12, 45))) {
  alphabet <- c(letters, if (runif(1) < 0.15) c("\u00e9", "\u4f53", "\u91cd", "\u03b2"))
  paste(c("x", sample(alphabet, pick(1:longest), TRUE), pick(0:99)), collapse = "")
}

call_case <- function() {
  term <- function(depth) {
    if (depth == 0 || runif(1) < 0.15) return(pick(list(random_name(12), "`a + b, (`", '"c, d"')))
    form <- pick(c(
      rep("%s + %s", 5), "%s * %s", "%s - %s", "%s:%s", "%s/%s", "f(%s, k = %s)", "(%s > %s)",
      "%s %%in%% %s", "I(%s & %s)", "-%s^%s", "(%s | %s)"
    ))
    sprintf(form, term(depth - 1), term(depth - 1))
  }
  call <- str2lang(sprintf("lm(formula = y ~ %s, data = d, subset = %s)", term(4), term(1)))
  lines <- deparse(call)
  list(call = paste(trimws(lines), collapse = " "), lines = I(lines))
}

plain_case <- function() {
  n <- pick(1:4)
  column <- function(i) {
    pick(list(
      random_numbers(n), random_numbers(n), sample(c(100000L, 1:20), n), runif(n) < 0.5,
      replicate(n, random_name())
    ))
  }
  x <- data.frame(lapply(seq_len(pick(1:9)), column), row.names = replicate(n, random_name(20)))
  names(x) <- replicate(ncol(x), random_name(8))
  list(frame = frame_of(x), style = "plain", heading = I(character()), text = printed(x))
}

anova_case <- function(x) {
  heading <- I(as.character(attr(x, "heading")))
  list(frame = frame_of(x), style = "anova", heading = heading, text = printed(x))
}

summary_case <- function(fit) {
  fit$th.warn <- NULL # glmkit reports a theta that did not converge above the summary.
  s <- summary(fit)
  table <- matrix(NA_real_, length(s$aliased), 4, dimnames = list(names(s$aliased), colnames(coef(s))))
  table[!s$aliased, ] <- coef(s)
  case <- list(
    text = printed(s), call = paste(trimws(deparse(fit$call)), collapse = " "),
    frame = frame_of(table), aliased = I(unname(s$aliased)), df_residual = fit$df.residual,
    dropped = length(fit$na.action)
  )
  if (inherits(fit, "glm")) {
    return(c(case, list(
      family = fit$family$family, df_null = fit$df.null, iterations = fit$iter,
      numbers = exact(c(s$dispersion, s$null.deviance, s$deviance, s$aic)),
      theta = if (!is.null(fit$theta)) exact(c(fit$theta, fit$SE.theta, fit$twologlik))
    )))
  }
  f <- s$fstatistic
  c(case, list(
    residuals = exact(if (fit$df.residual > 5) quantile(s$residuals) else s$residuals),
    labels = if (fit$df.residual <= 5) I(names(s$residuals)),
    weighted = length(unique(fit$weights)) > 1,
    numbers = exact(c(s$sigma, s$r.squared, s$adj.r.squared)),
    f_test = if (!is.null(f)) exact(c(f, pf(f[1], f[2], f[3], lower.tail = FALSE)))
  ))
}

random_fit <- function(kind = pick(c("lm", "lm", "lm", "gaussian", "poisson", "quasipoisson", "binomial", "Gamma", "nb")),
                       n = pick(c(if (kind == "lm") 3:9, 15, 40, 300))) {
  k <- pick(1:4)
  x <- matrix(rnorm(n * k), n)
  eta <- drop(x %*% rnorm(k, sd = pick(c(0.01, 0.3, 0.8))))
  d <- setNames(data.frame(x %*% diag(10^sample(c(0, 0, 0, 0, -4:4), k), k)), replicate(k, random_name()))
  if (runif(1) < 0.15) d$twice <- 2 * d[[1]]
  formula <- reformulate(names(d), "y", intercept = runif(1) < 0.9 || kind %in% c("nb", "Gamma"))
  unit <- 10^pick(c(0, 0, 0, -9:9))
  d$y <- switch(kind,
    lm = , gaussian = unit * (pick(c(0, 50)) + eta + rnorm(n, sd = pick(c(1, 1, 1e-3)))),
    binomial = rbinom(n, 1, plogis(eta)),
    Gamma = unit * rgamma(n, 20, 20 / exp(eta / 4)),
    rnbinom(n, mu = exp(2 + eta / 2), size = 3)
  )
  if (n > 9) d$y[seq_len(pick(c(0, 0, 1, 3)))] <- NA
  d$w <- if (runif(1) < 0.3) sample(3, n, TRUE) else 1
  eval(switch(kind,
    lm = bquote(lm(.(formula), d, weights = w)),
    nb = bquote(MASS::glm.nb(.(formula), d)),
    Gamma = bquote(glm(.(formula), Gamma("log"), d)),
    bquote(glm(.(formula), .(as.name(kind)), d, weights = w))
  ))
}

random_anova <- function() {
  fit <- random_fit(pick(c("lm", "gaussian", "poisson", "binomial")), pick(c(15, 300)))
  test <- if (inherits(fit, "glm") && fit$family$family != "gaussian") "Chisq" else "F"
  smaller <- eval(update(fit, . ~ 1, evaluate = FALSE), environment(formula(fit)))
  anova_case(switch(pick(1:4),
    anova(fit), drop1(fit, test = test), drop1(fit), anova(smaller, fit, test = test)
  ))
}

tiny <- data.frame(y = c(1, 3, 4), x = c(1, 2, 4), zero = 0)
fits <- list(
  "five residual df" = lm(mpg ~ wt, mtcars[1:7, ]),
  "no residual df" = lm(y ~ x + I(x^2), tiny),
  "no coefficients" = lm(dist ~ 0, cars),
  "intercept only" = lm(Ozone ~ 1, airquality),
  "all aliased" = lm(y ~ 0 + zero, tiny),
  "zero response" = lm(zero ~ x, tiny),
  "singular" = lm(yield ~ block + N * P * K, npk),
  "round df" = lm(y ~ x, data.frame(x = rnorm(100002), y = rnorm(100002))),
  "glm round df" = glm(y ~ x, gaussian, data.frame(x = rnorm(100001), y = rnorm(100001))),
  "glm without coefficients" = glm(y ~ 0, poisson, tiny),
  "glm without residual df" = glm(y ~ x + I(x^2), gaussian, tiny),
  "glm singular" = glm(Ozone ~ Wind + I(2 * Wind), quasipoisson, airquality),
  "negative binomial" = MASS::glm.nb(breaks ~ wool + tension, warpbreaks)
)
anovas <- list(
  sequential = anova(lm(breaks ~ wool * tension, warpbreaks)),
  deviance = anova(glm(breaks ~ wool * tension, poisson, warpbreaks)),
  add1 = add1(lm(mpg ~ wt, mtcars), ~ . + hp + qsec, test = "F"),
  cp = anova(lm(mpg ~ wt, mtcars), lm(mpg ~ wt + hp, mtcars), test = "Cp"),
  type2 = car::Anova(glm(am ~ wt + hp, binomial, mtcars))
)

write_reference(c(
  several("numbers", number_case, 8 * count),
  several("call", call_case),
  several("table plain", plain_case),
  several("table anova", random_anova),
  setNames(lapply(anovas, anova_case), paste("table", names(anovas))),
  several("summary", function() summary_case(random_fit())),
  setNames(lapply(fits, summary_case), paste("summary", names(fits))),
  list(confusion = printed(table(actual = iris$Species, predicted = rev(iris$Species))))
), topic)

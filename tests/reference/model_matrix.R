# Whole formulas through lm: the columns' names, their sums against cos(row), and the fit.
source("common.R")
library(splines)
set.seed(1)
n <- 60
pick <- function(levels) sample(rep_len(levels, n))
d <- data.frame(
  y = round(rexp(n) + 1, 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  k = pick(1:6), tied = pick(c(0, 0, 0, 0, 0, 0, 1, 2, 3, 5)), a = pick(c("p", "q", "R")),
  b = factor(pick(c("lo", "hi")), c("lo", "hi")), o = ordered(pick(c("S", "M", "L")), c("S", "M", "L")),
  l = pick(c(TRUE, FALSE)), day = as.Date("2020-11-20") + sample(500, n),
  gap = replace(round(rnorm(n), 2), c(2, 9), NA), g = replace(pick(c("u", "v")), c(3, 9), NA),
  `my var` = round(runif(n), 2), `größe` = round(runif(n), 2), check.names = FALSE
)
small <- d[c("y", "x", "z", "a", "my var")]

formulas <- strsplit(r"---(
y ~ 1 ;; y~x+z ;; y ~ x - 1 ;; y ~ -1 + a ;; y ~ 0 + a + b ;; y ~ 0 + x + a:b ;; y ~ a:b ;; y ~ a:b - 1
y ~ a * b * l ;; y ~ a / x ;; y ~ a / x - 1 ;; y ~ a / (x + z) ;; y ~ (a + b) / x ;; y ~ a / b / l
y ~ a + b %in% a ;; y ~ x %in% a ;; y ~ x:a + z:a ;; y ~ x:z + x:a ;; y ~ b + a:b ;; y ~ l:x ;; y ~ 0 + l
y ~ 0 + l:a ;; y ~ 0 + o ;; y ~ o * x ;; y ~ o:x ;; y ~ o * a ;; y ~ 0 + x:o + b ;; y ~ (x + z + a)^2 - x:z
y ~ (x + a + b)^3 ;; y ~ (x + z) * (a + b) ;; y ~ a * b - a ;; y ~ +x ;; y ~ ((x)) + (z) ;; y ~ x + x
y ~ x + 0 + 1 ;; y ~ 1 + x - 0 ;; y ~ x * 1 ;; y ~ (1 + x) * a
y ~ (0 + a) * x ;; y ~ a * (x - 1) ;; y ~ a / (1 + x) - 1 ;; y ~ (1 + x):a ;; y ~ x - z ;; y ~ x - gap
y ~ . ;; y ~ . - a ;; y ~ .^2 ;; y ~ . * a ;; y ~ . + I(x^2) ;; y ~ . - x + log(x) ;; log(y) ~ . - 1
y ~ (. - a)^2 ;; y ~ a / . ;; I(y / x) ~ . ;; y ~ . + x:z ;; y ~ . - `my var` ;; y ~ poly(x, 2) + . - x
y ~ `my var` * a ;; y ~ log(`my var` + 1) ;; y ~ größe + I(größe^2):b ;; `my var` ~ `x` ;; y ~ poly(`my var`, 2)
log(y) ~ log(x) ;; sqrt(y) ~ x ;; 1/y ~ x ;; y^0.5 ~ x ;; (y^2 - 1)/2 ~ x ;; y - x ~ z ;; -y ~ x ;; l ~ x
scale(y) ~ scale(x) + scale(z) ;; y > 2 ~ x ;; cbind(y) ~ x ;; as.numeric(b) ~ x ;; rank(y) ~ a
y ~ I(x^2) + I(x^3) ;; y ~ I(1/x) ;; y ~ I(x*z) ;; y ~ I(x^-1) + I(x^.5) ;; y ~ I(x^(1/3)) ;; y ~ I(-x^2)
y ~ I(x/1000) + I(z*1e5) + I(k*1e-4) ;; y ~ I(x > 5) * z ;; y ~ (x > 5) + (a == "p") ;; y ~ x > 5 ;; y ~ !l
y ~ I((x - 5) * (x > 5)) ;; y ~ I(k %% 2) + I(k %/% 2) ;; y ~ I(k %% 2 == 0) ;; y ~ I(a != 'p' & x < 4 | l)
y ~ I(a %in% c("p", "q")) ;; y ~ I(!(k %in% 1:2)) ;; y ~ I(o > "S") ;; y ~ I(l * x) ;; y ~ I(l + 0) ;; y ~ I(a)
y ~ x:I(x > 5) ;; y ~ I(2 * pi * x) ;; y ~ sin(2*pi*x/12) + cos(2*pi*x/12) ;; y ~ exp(-x) + abs(z)
y ~ log(x, 2) + log10(k) + log1p(tied) ;; y ~ log(x, base = 10) ;; y ~ I(log(x)^2) ;; y ~ log(log(x + 1))
y ~ asin(sqrt(`my var`)) ;; y ~ qlogis(x / 10) ;; y ~ round(x) + floor(z) + ceiling(x / 2) ;; y ~ sign(z)
y ~ round(x, -1) + signif(x, 1) ;; y ~ pmax(x - 4, 0) + pmin(z, 0) ;; y ~ I(pmax(0, x - 5)^3)
y ~ ifelse(x > 5, 1, 0) ;; y ~ ifelse(l, "yes", "no") ;; y ~ ifelse(k < 3, "a", ifelse(k < 5, "b", "c"))
y ~ ifelse(is.na(gap), 0, gap) + is.na(gap) ;; y ~ gap * g ;; y ~ addNA(g) ;; y ~ factor(g, exclude = NULL)
y ~ ifelse(tied > 0, log(tied), 0) ;; y ~ ifelse(x > 8, NA, x) ;; y ~ log(gap + 5) ;; y ~ replace(x, x > 8, 8)
y ~ I(x - mean(x)) + I((x - mean(x))^2) ;; y ~ I((x - mean(x)) / sd(x)) ;; y ~ I(x > median(x))
y ~ I(gap - mean(gap, na.rm = TRUE)) ;; y ~ I(x / max(x)) ;; y ~ I((x - min(x)) / diff(range(x)))
y ~ I(x > quantile(x, .75)) ;; y ~ I(x / IQR(x)) ;; y ~ I(x - mean(x, trim = 0.1)) ;; y ~ I(x - weighted.mean(x, k))
y ~ I(x - mean(x[l])) ;; y ~ I(x - mean(x[a == "p"])) ;; y ~ ave(x, a) ;; y ~ I(x - ave(x, a, b))
y ~ rank(x) ;; y ~ rank(k) ;; y ~ cumsum(x) ;; y ~ seq_along(y) ;; y ~ I(1:60) ;; y ~ seq_len(length(y))
y ~ rev(x) ;; y ~ sort(x) ;; y ~ rank(k, ties.method = "min") ;; y ~ gl(3, 20) ;; y ~ rep(1:2, 30) ;; y ~ factor(rep(1:3, each = 20))
y ~ scale(x, scale = FALSE) * a ;; y ~ scale(x, center = 5, scale = 2) ;; y ~ scale(log(x)) ;; y ~ I(scale(x)^2)
y ~ scale(gap) ;; y ~ c(scale(x)) ;; y ~ as.numeric(scale(x)) ;; y ~ scale(x)[, 1] ;; y ~ scale(cbind(x, z))
y ~ factor(k) ;; y ~ as.factor(k) * x ;; y ~ factor(k > 3) ;; y ~ factor(l) ;; y ~ factor(o) ;; y ~ ordered(k)
y ~ factor(o, ordered = FALSE) ;; y ~ factor(a, levels = c("R", "q", "p")) ;; y ~ factor(k, levels = 6:1)
y ~ factor(l, labels = c("no", "yes")) ;; y ~ factor(k, labels = letters[1:6]) ;; y ~ factor(k, labels = LETTERS[1:6])
y ~ ave(x, b, FUN = median) ;; y ~ rep(c("u", "v"), c(20, 40)) ;; y ~ factor(k, levels = 1:9)
y ~ factor(a, levels = unique(a)) ;; y ~ factor(b, levels = rev(levels(b))) ;; y ~ factor(k, levels = sort(unique(k)))
y ~ factor(k / 2) ;; y ~ factor(round(z)) ;; y ~ as.character(k) ;; y ~ as.ordered(a) ;; y ~ droplevels(b)
y ~ relevel(b, "hi") ;; y ~ relevel(factor(a), ref = "q") * x ;; y ~ relevel(factor(k), ref = 3)
y ~ relevel(as.factor(k), "4") ;; y ~ reorder(a, x) ;; y ~ reorder(a, x, median) ;; y ~ reorder(a, -x, FUN = max)
y ~ as.numeric(o) + as.integer(b) ;; y ~ as.numeric(l) ;; y ~ as.integer(x) ;; y ~ unclass(o) ;; y ~ as.logical(tied)
y ~ as.numeric(factor(a)) ;; y ~ as.numeric(as.character(factor(k))) ;; y ~ as.numeric(a == "p"):x
y ~ interaction(a, b) ;; y ~ 0 + interaction(a, l, sep = "_") ;; y ~ interaction(a, k, drop = TRUE) ;; y ~ paste(a, b)
y ~ toupper(a) ;; y ~ tolower(a) ;; y ~ substr(b, 1, 1) ;; y ~ nchar(paste0(a, k^2))
y ~ C(b, contr.sum) * x ;; y ~ C(factor(a), sum) ;; y ~ C(factor(a), helmert) * b ;; y ~ C(o, treatment)
y ~ C(factor(k), base = 3) ;; y ~ C(o, contr.treatment(3, base = 2)) ;; y ~ C(factor(k), contr.poly, 2)
y ~ C(o, poly, 1) ;; y ~ C(factor(a), contr.SAS) ;; y ~ C(o, contr.sum(3)) ;; y ~ C(o, contr.treatment(3))
y ~ C(o, cbind(c(-1, 0, 1), c(1, -2, 1))) ;; y ~ C(o, c(-1, 0, 1), how.many = 1) ;; y ~ C(o, "contr.helmert")
y ~ C(o, matrix(c(-1, 0, 1, 1, -2, 1), ncol = 2)) ;; y ~ 0 + C(b, sum):x ;; y ~ C(o, contr.treatment, base = 3)
y ~ cut(x, 3) ;; y ~ cut(x, c(0, 3, 6, 10)) * b ;; y ~ cut(z, c(-Inf, 0, Inf)) ;; y ~ cut(x, seq(0, 10, 2.5), right = FALSE)
y ~ cut(x, quantile(x), include.lowest = TRUE)
y ~ cut(x, 3, labels = c("a", "b", "c")) ;; y ~ cut(x, 4, labels = FALSE) ;; y ~ cut(x, 3, ordered_result = TRUE)
y ~ cut(x * 1000, 3) ;; y ~ cut(gap, 2) ;; y ~ cut(x, c(0, median(x), max(x))) ;; y ~ findInterval(x, c(3, 6))
y ~ poly(x, 3) ;; y ~ poly(x, 2, raw = TRUE) ;; y ~ poly(x, degree = 2) * a ;; y ~ a / poly(x, 2) ;; y ~ poly(x, 1)
y ~ poly(x, 2):poly(z, 2) ;; y ~ poly(x, z, degree = 2) ;; y ~ polym(x, z, degree = 2, raw = T) ;; y ~ poly(log(x), 2)
y ~ poly(cbind(x, z), 2) ;; y ~ poly(x, 3)[, 2] ;; y ~ poly(day, 2) ;; y ~ poly(as.numeric(o), 2) ;; y ~ 0 + poly(k, 2):l
y ~ poly(x, 2, coefs = list(alpha = c(5, 5), norm2 = c(1, 60, 300, 1200))) ;; y ~ poly(gap, 2, raw = TRUE)
y ~ bs(x) ;; y ~ bs(x, 5) ;; y ~ bs(x, df = 4, degree = 2) * b ;; y ~ bs(x, knots = c(3, 6), degree = 1)
y ~ 0 + bs(x, df = 5, intercept = TRUE) ;; y ~ bs(x, knots = median(x)) ;; y ~ bs(gap, 4) ;; y ~ bs(tied, df = 5)
y ~ bs(tied, df = 4) ;; y ~ bs(k, knots = 1:3) ;; y ~ bs(x, knots = c(5, 20)) ;; y ~ bs(k, knots = c(3, 6), degree = 1)
y ~ bs(x, knots = quantile(x)) ;; y ~ bs(x, knots = c(0, 5)) ;; y ~ bs(x, knots = 5, Boundary.knots = c(2, 8))
y ~ ns(x) ;; y ~ ns(x, 3) + ns(z, df = 2) ;; y ~ splines::ns(x, 2):a ;; y ~ ns(x, knots = quantile(x, c(.25, .75)))
y ~ ns(x, 3, Boundary.knots = c(2, 8)) ;; y ~ ns(log(x), 2) * o ;; y ~ ns(day, 3) ;; y ~ ns(gap, 2)
y ~ ns(tied, 3) ;; y ~ ns(k, knots = c(1, 3))
y ~ ns(x, knots = c(0, 5)) ;; y ~ ns(scale(x), 2)
y ~ day ;; y ~ day * b ;; y ~ as.numeric(day) ;; y ~ I(day > "2021-06-01") ;; y ~ I(day - as.Date("2021-01-01"))
y ~ as.numeric(day - min(day)) ;; y ~ difftime(day, as.Date("2021-01-01"), units = "weeks") ;; y ~ scale(day)
y ~ months(day) ;; y ~ weekdays(day) ;; y ~ quarters(day) ;; y ~ format(day, "%Y") ;; y ~ factor(format(day, "%m"))
y ~ as.numeric(format(day, "%j")) ;; y ~ cut(day, "year") ;; y ~ cut(day, "quarter") ;; y ~ cut(day, "months")
y ~ cut(day, as.Date(c("2020-01-01", "2021-06-01", "2023-01-01"))) ;; y ~ cut(day, "10 weeks")
y ~ gl(2, 1, 60, labels = c("m", "f")) ;; y ~ C(o, contr.treatment(levels(o), 2)) ;; y ~ C(o, , 1) ;; y ~ C(o, contr.poly(3))
y ~ C(o, cbind(lin = c(-1, 0, 1), quad = c(1, -2, 1))) ;; y ~ bs(x, knots = c(5, 20), degree = 1) ;; y ~ C(factor(k), treatment, 2) * x
y ~ cbind(x, z) ;; y ~ cbind(x, x^2) * b ;; y ~ cbind(u = x, v = log(x)) ;; y ~ I(cbind(x, z)^2) ;; y ~ rowMeans(cbind(x, z))
y ~ as.matrix(cbind(x, z)) ;; y ~ identity(x) ;; y ~ complete.cases(gap, g)
y ~ x + offset(z) ;; y ~ offset(log(x)) + a + offset(2 * z) ;; y ~ 0 + offset(x) + z ;; y ~ offset(gap) ;; y ~ x - offset(z)
)---", "\\s*(;;|\n)\\s*")[[1]][-1]
formulas <- c(formulas, "y ~\n  x +   # a comment\n\tlog( z+5 ) :a")

fitted_in_r <- function(text) {
  formula <- as.formula(text)
  fit <- lm(formula, if ("." %in% all.vars(formula)) small else d)
  x <- model.matrix(fit)
  list(
    names = I(colnames(x)), sums = I(signif(drop(cos(seq_len(nrow(x))) %*% x), 10)),
    rows = nrow(x), rank = fit$rank, deviance = signif(deviance(fit), 10)
  )
}
cases <- suppressWarnings(lapply(setNames(nm = formulas), fitted_in_r))
write_reference(c(list(data = as.list(d)), cases), "model_matrix")

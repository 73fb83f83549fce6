# Values of expressions over columns, on the training rows and replayed on new rows.
source("common.R")
library(splines)
set.seed(11)

rows <- function(n, spread) {
  d <- data.frame(
    x = round(3 + spread * runif(n, -2.5, 2.5), 2), z = round(rnorm(n), 3),
    p = round(runif(n, 0.05, 0.95), 3), k = sample(rep_len(c(4L, 6L, 10L, 100000L), n)),
    tied = sample(rep_len(c(0, 0, 0, 0, 0, 0, 1, 2, 3, 5), n)), l = rep_len(c(TRUE, FALSE, FALSE), n),
    f = factor(rep_len(c("b", "a", "c", "a"), n), c("c", "none", "a", "b")),
    o = ordered(rep_len(c("mid", "lo", "hi"), n), c("lo", "mid", "hi")),
    s = rep_len(c("beta", "Zeta", "alpha", "Beta", "beta"), n),
    digits = rep_len(c("10", "9", "1.5"), n),
    day = as.Date("2020-01-01") + sample(40, n), stamp = 1.7e9 + 3600 * sample(5:90, n)
  )
  d$time <- as.POSIXct(d$stamp, tz = "UTC")
  d$xna <- replace(d$x, 2:3, NA)
  d$lna <- replace(d$l, c(1, 3), NA)
  d$sna <- replace(d$s, 4, NA)
  d
}
train <- rows(20, 1)
new <- rows(6, 1)
new$x[1:2] <- c(-1.5, 9)

expressions <- readLines(textConnection(r"---(
x + z * 2 - p / 3
-x^2 + x^3 - x^0.5 + 2^z + x^4
k %% 4 + z %% -0.3
z %/% 0.3
l + lna
xna^0
x > 3 & lna
x > 3 | lna
xor(l, lna)
!lna
xna <= 3
s == "beta"
sna != "beta"
s < "beta"
f == "a"
k == "6"
o >= "mid"
"lo" < o
day > "2020-01-20"
day <= as.Date("2020/1/20")
time > as.POSIXct("2023-11-16 12:30")
day - as.Date("2020-01-01")
as.numeric(day - min(day))
as.numeric(time - as.POSIXct("2023-11-14 22:13:20"))
difftime(time, as.POSIXct("2023-11-14"), units = "days")
as.Date(time) + 1
sna %in% c("beta", "Zeta")
sna %in% c("beta", NA)
xna %in% c(NA, 1)
k %in% 4:6
factor(k) %in% c(4, 10)
log(p) + log(p, 2) + log(base = 3, p) + log2(p) + log10(p) + log1p(p)
exp(z) + expm1(z) + sqrt(p) + abs(z) + sign(z)
floor(z) + 10 * ceiling(z) + 100 * trunc(z)
round(x, 1)
round(x * 50)
round(z * 1000, -1)
signif(x, 2)
sin(z) + cos(z) + tan(z) + asin(p) + acos(p) + atan(z) + atan2(z, p) + sinpi(z) + cospi(z)
sinh(z) + cosh(z) + tanh(z) + asinh(z) + acosh(1 + p) + atanh(p)
gamma(p) + lgamma(p) + digamma(p) + factorial(tied)
plogis(z) + qlogis(p) + pnorm(z, 1, 2) + qnorm(p, lower.tail = FALSE)
pmax(xna, 3, z)
pmin(xna, 3, na.rm = TRUE)
is.na(xna) + is.na(sna)
cbind(x, log(p), w = z, 1)
cbind(log(p), z + 1)
cbind(f, x)
cbind(x, z) * p
cbind(x, z, p)[, -2]
cbind(x, z, p)[, "z"]
cbind(x, z, p)[, 2:3]
rowSums(cbind(xna, z), na.rm = TRUE) + rowMeans(cbind(x, z))
rowMeans(cbind(xna, z), na.rm = TRUE)
x - mean(x)
(xna - mean(xna, na.rm = TRUE)) / sd(xna, na.rm = TRUE)
x * var(z) + sum(z, p) + length(x)
(x - min(x)) / (max(x, z) - range(x)[1])
x / diff(range(x))
x - mean((x - mean(x))^2)
x - mean(c(1, 2)) - median(c(1, 5, 6))
x - median(x) + IQR(x) * mad(z)
x - quantile(x, 0.3) - quantile(z)[2] + quantile(x, 0.4, type = 6)
factor(k)
factor(k * 1)
factor(tied / 10 + 0.2)
factor(lna)
factor(sna)
factor(day)
factor(f)
factor(k, levels = c(10, 6, 4))
factor(k, lev = c("10", "6", "4"), labels = c("x", "y", "x"))
factor(s, labels = "L")
factor(s, exclude = "beta")
factor(sna, exclude = NULL)
factor(k, ordered = TRUE)
ordered(s, c("Zeta", "beta", "alpha", "Beta"))
ordered(k) > 6
as.ordered(f)
as.factor(l)
droplevels(f)
as.numeric(droplevels(factor(sna, exclude = NULL)))
addNA(sna)
relevel(f, "b")
relevel(f, ref = 3)
relevel(factor(k), "6")
reorder(s, x)
interaction(f, l)
interaction(o, sna, lex.order = TRUE, sep = "_")
interaction(f, l, drop = TRUE)
f:o
paste(f, k, lna)
paste0("n", sna, tied / 3)
as.character(k)
as.numeric(f)
as.numeric(factor(f))
as.integer(factor(s))
as.numeric(interaction(o, l))
as.numeric(digits)
as.numeric(as.character(factor(k)))
as.integer(z * 3)
as.logical(tied)
ifelse(lna, x, -1)
ifelse(xna > 3, "hi", "Lo")
ifelse(l, s, NA)
ifelse(x > 4, "top", ifelse(l, 1, "rest"))
cut(x, 3)
cut(x * 1000, 4, right = FALSE, dig.lab = 5)
cut(x * 1000, 3, ordered_result = TRUE)
cut(tied, c(0, 2, 5))
cut(tied, c(0, 2, 5), include.lowest = TRUE)
cut(tied, c(0, 2, 5), right = FALSE, include.lowest = TRUE)
cut(xna, c(Inf, 2, -Inf))
cut(x, c(0, 2, Inf), labels = c("low", "high"))
cut(x, seq(0, 6, by = 1.5), labels = FALSE)
cut(x, seq(0, 6, length.out = 4))
cut(x, c(1.0001, 1.0002, 5))
cut(x, quantile(x, 0:3 / 3), include.lowest = TRUE)
scale(xna)
scale(x, scale = FALSE)
scale(x, center = FALSE)
scale(x, 2, 3)
scale(cbind(x, z))
poly(x, 1)
poly(x, 6)
poly(x, deg = 2)
poly(tied, 4)
poly(stamp, 3)
poly(scale(x), 2)
poly(x, 3, raw = TRUE)
poly(x, z, degree = 2)
poly(x, z, p, degree = 2, raw = TRUE)
poly(cbind(x, z), 2)
poly(x, 3)[, 2]
bs(x)
bs(xna, df = 5)
bs(x, 6, intercept = TRUE)
bs(tied, df = 6)
bs(x, knots = c(4, 2), degree = 1)
bs(x, knots = 3, degree = 2, Boundary.knots = c(2, 4))
bs(x, df = 5, Boundary.knots = c(1, 5))
ns(x)
splines::ns(xna, 3)
ns(tied, df = 4)
ns(x, df = 4, intercept = TRUE)
ns(x, knots = c(2, 3, 4))
ns(x, knots = 3, Boundary.knots = c(2, 4))
ns(x, knots = quantile(x, c(0.3, 0.6)))
)---"))

describe <- function(value) {
  if (is.character(value)) value <- factor(value)
  if (is.factor(value)) {
    labels <- ifelse(is.na(levels(value)), "NA", levels(value))
    codes <- as.integer(value)
    return(list(levels = I(labels), codes = I(replace(codes, is.na(codes), 0)), ordered = is.ordered(value)))
  }
  list(values = I(as.numeric(value)), logical = is.logical(value), names = if (NCOL(value) > 1) unname(colnames(value)))
}

# R replays bases only. Whatever else an expression learns is checked on single training rows.
case <- function(text) {
  call <- str2lang(text)
  value <- suppressWarnings(eval(call, train))
  replay <- makepredictcall(value, call)
  replayed <- !identical(replay, call) && !grepl("scale\\(x\\),|scale\\(x, 2|cbind\\(x, z\\), 2", text)
  c(describe(value), if (replayed) list(new = describe(suppressWarnings(eval(replay, new)))))
}

plain <- function(d) lapply(d[names(d) != "time"], function(v) if (is.object(v)) as.character(v) else v)
cases <- sapply(expressions[nzchar(expressions)], case, simplify = FALSE)
write_reference(c(list(train = plain(train), new = plain(new)), cases), "functions")

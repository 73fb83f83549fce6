source("common.R")

text <- function(x) gsub(" +", " ", deparse1(x, backtick = TRUE))
columns <- c("y", "a", "b", "c", "d", "my var")
frame <- as.data.frame(setNames(as.list(seq_along(columns)), columns), check.names = FALSE)

described <- function(formula) {
  t <- terms(as.formula(formula), data = frame)
  variables <- vapply(as.list(attr(t, "variables"))[-1], text, "")
  offsets <- attr(t, "offset")
  codes <- attr(t, "factors")
  list(
    terms = I(attr(t, "term.labels")), intercept = attr(t, "intercept") == 1,
    variables = I(variables[-c(1, offsets)]), offsets = I(variables[offsets]),
    codes = I(codes[codes > 0]), expanded = text(formula(t))
  )
}

random_side <- function(depth) {
  if (depth == 0) return(sample(c(letters[1:4], "log(a)", "(b > 3)", "`my var`"), 1))
  shape <- sample(c(
    "%s + %s", "%s + %s", "%s - %s", "%s * %s", "%s:%s", "%s/%s", "%s %%in%% %s",
    "(%s + %s)", "(%s + %s - 1)", "(0 + %s + %s)", "(%s + %s + I(c) + I(d))^2"
  ), 1)
  sprintf(shape, random_side(depth - 1), random_side(sample(depth, 1) - 1))
}
set.seed(1)
formulas <- unique(c(
  "y ~ 1", "y ~ 0", "y ~ a - 0", "y ~ -1 + a", "y ~ a - (b - 1)", "y ~ a - (0 + b)", "y ~ a - 1 + 1",
  "y ~ .", "y ~ . - a", "y ~ d + .", "log(y + a) ~ .^2", "y ~ . * c", "y ~ . + log(b)",
  "y ~ a * b * c * d", "y ~ (d + c + b + a)^3", "y ~ a:b + a:c", "y ~ (a + b)/(c + d)",
  "y ~ a + offset(log(b)) + offset(c)", "y ~ a * offset(b)", "y ~ a + b - b", "log(y) ~ y",
  paste("y ~", replicate(60, random_side(3)))
))
cases <- sapply(formulas, described, simplify = FALSE)

old <- "y + d ~ a + offset(c) + b"
cases$updates <- c(list(old = old), sapply(c(
  ". ~ . - a", "~ . + z", "log(.) ~ . * z", ". ~ 1", ". ~ 0", ". ~ . - a - b - 1", ".^2 ~ .^2",
  "z ~ .:x", ". ~ . + I(.)"
), function(new) text(update(as.formula(old), as.formula(new))), simplify = FALSE))

shape <- function(e) if (is.call(e)) paste0("<", paste(sapply(as.list(e)[-1], shape), collapse = ""), ">") else "x"
cases$expressions <- sapply(c(
  "-a^-b*c", "-a:b", "a**b**c", "!a==b&c|d", "a*!b+c", "a%%b*c%/%d%in%e", "a/b-c+d", "~a+b",
  "splines::ns(x,df=5L,'k'=c(1,2.50))", "X[,1]+X[2,]", "`a b`+`if`+`_a`+`x`+.x+größe+lambda",
  "100000+123456+1e-4+.001+1e15+0x1F+100000L+0.1234567890123456789", "f('a\"b\\n\\\\\\x41\\001', '\\u00e9')",
  "(a # note\n + b)"
), function(s) c(text(str2lang(s)), shape(str2lang(s))), simplify = FALSE)

ascii <- strsplit(rawToChar(as.raw(32:126)), "")[[1]]
words <- c("", "a b", "ab", "Ab", "aB", "a_b", "a-b", "a.b", "a1", "a10", "a2", "alpha", "Beta", "beta", "Zeta", "5-10", "<5", " a")
accented <- c("cote", "coté", "côte", "Côte", "côté", "Éa", "eb", "Øre", "ore", "oz", "straße", "strasse", "Łodz", "lz", "æb", "ad", "af", "α", "я", "中", "€1", "5–9")
cases$sorted <- list(ascii = sort(c(ascii, words)), unicode = sort(c(ascii, words, accented)))

numbers <- c(4, 1e5, 123456, 1e-4, 0.001, 1 / 3, -2.5, 1e15, 110000, 1.5e-10, 1e100)
cases$labels <- list(numbers = numbers, text = as.character(numbers))

coded <- function(how, n = 4) {
  f <- factor(letters[1:n])
  contrasts(f) <- how
  m <- model.matrix(~f)[, -1, drop = FALSE]
  list(matrix = unname(m), suffixes = I(substring(colnames(m), 2)))
}
cases$contrasts <- c(
  sapply(c("contr.sum", "contr.helmert", "contr.SAS"), coded, simplify = FALSE),
  list(
    contr.poly = coded("contr.poly", 7), base = coded(contr.treatment(letters[1:4], base = 2)),
    partial = coded(cbind(c(3, -1, -1, 0)))
  )
)
write_reference(cases, "terms")

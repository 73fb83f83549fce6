# The data and the fits that diagnostic_cases.py makes again.

# The same rows as `panel` in diagnostic_cases.py: enough levels for a factor to be kept as codes.
i <- 1:450
panel <- data.frame(
  x = sin(i), year = 2000 + (i * 7) %% 11, firm = sprintf("f%02d", i %% 45), site = (i * i) %% 53,
  kind = letters[1 + (i %/% 7) %% 3], open = cos(3 * i) > 0, size = 1 + i %% 4
)
panel$y <- floor(exp(1 + 0.4 * panel$x + (i %% 45) / 45 + 0.6 * cos(i * i)))
panel$won <- as.numeric(sin(i * i) + 0.5 * panel$x > 0)
panel$x[5] <- NA

fit_of <- function(case) {
  data <- if (case$data == "panel") panel else dataset(case$data)
  if (!is.null(case$subset)) data <- data[eval(str2lang(case$subset), data), ]
  options <- lapply(case[intersect(c("weights", "offset"), names(case))], str2lang)
  arguments <- c(list(as.formula(case$formula), data = data), options)
  if (is.null(case$family)) return(do.call(lm, arguments))
  if (case$family == "nb") return(do.call(MASS::glm.nb, arguments))
  family <- do.call(case$family, as.list(case$link))
  do.call(glm, c(arguments, list(family = family)))
}

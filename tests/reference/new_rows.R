# Averages over a factor's levels, as emmeans gives them; other offsets; a new model matrix.
source("common.R")
suppressMessages(library(emmeans))

looms <- dataset("warpbreaks")[-c(1:3, 30), ]
looms$x <- seq_len(nrow(looms)) %% 7
looms$hours <- 1 + seq_len(nrow(looms)) %% 3

means <- function(fit, ...) {
  # The rows are wool A and B at an unseen tension, and then both unseen.
  one <- function(by) {
    grid <- suppressMessages(emmeans(fit, by, at = list(x = 2), offset = log(3), ...))
    unname(as.matrix(as.data.frame(confint(grid))[, c(2, 5, 6, 3)]))
  }
  rbind(one(~wool), one(~1))
}

formula <- breaks ~ wool * tension + x:tension + offset(log(hours))
counts <- glm(formula, poisson, looms, control = list(epsilon = 1e-12))
new <- data.frame(wool = c("B", "A"), tension = c("H", "M"), x = c(1.5, 9), hours = 1)
curved <- lm(breaks ~ poly(x, 2) * wool + C(tension, contr.sum), looms)
new$tension <- factor(new$tension, levels(looms$tension))

write_reference(list(
  lm = means(lm(formula, looms, weights = hours)),
  glm = means(counts, type = "response"),
  robust = means(counts, type = "response", vcov. = sandwich::vcovHC(counts, "HC0")),
  rates = unname(do.call(cbind, predict(counts, new, type = "response", se.fit = TRUE)[1:2])),
  matrix = unname(model.matrix(delete.response(terms(curved)), new, xlev = curved$xlevels["wool"]))
), "new_rows")

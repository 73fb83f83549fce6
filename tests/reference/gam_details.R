source("common.R")
library(mgcv)

air <- na.omit(dataset("airquality"))
air$Month <- factor(air$Month)
settled <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))
fit_of <- function(formula, ..., data = air) gam(formula, ..., data = data, method = "REML", control = settled)

# The precision of the prior in the AIC's correction, solved for from the corrected covariance.
fit <- fit_of(log(Ozone) ~ s(Wind))
x <- model.matrix(fit)
precision <- function(sp) crossprod(x) + sp * rbind(0, cbind(0, fit$smooth[[1]]$S[[1]]))
slope <- function(of) (of(precision(fit$sp * exp(1e-4))) - of(precision(fit$sp / exp(1e-4)))) / 2e-4
moved <- slope(function(h) solve(h, crossprod(x, fit$y)))
turned <- slope(function(h) solve(chol(h)))
information <- fit$outer.info$hess
second <- sum(diag(fit$Vc - fit$Vp - tcrossprod(moved) * solve(information)[1, 1]))
gap <- function(prior) solve(information + diag(prior, 2))[1, 1] * fit$scale * sum(turned^2) - second
prior <- uniroot(gap, c(0, 10), tol = 1e-10)$root

# Two heavy rows hold the means far above the other responses, so Fletcher's factor is near zero.
heavy <- data.frame(x = 1:40, y = (1:40 %% 3) / 20, w = 1)
heavy[c(2, 14, 27, 39), c("y", "w")] <- cbind(10, rep(1000, 4))
heavy <- rbind(heavy, heavy[heavy$w == 1, ])
floored <- gam(y ~ s(x, k = 3, sp = 1e6), quasipoisson, heavy, weights = w, method = "REML")

selected <- fit_of(log(Ozone) ~ te(Wind, Temp, k = 4) + s(Day), select = TRUE)
bare <- fit_of(Ozone ~ Month + s(Wind) - 1, poisson)
write_reference(list(
  prior = prior,
  floored = list(data = as.list(heavy), scale = floored$scale, factor = mean(heavy$y / fitted(floored))),
  selected = list(reml = unname(c(selected$gcv.ubre)), edf = unname(summary(selected)$edf)),
  explained = summary(bare)$dev.expl
), "gam_details")

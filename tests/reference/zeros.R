source("common.R")
suppressMessages(library(pscl))

set.seed(4)
n <- 300
d <- data.frame(x = round(rnorm(n), 2), z = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                t = round(runif(n, 1, 3), 2), w = sample(3, n, TRUE))
d$y <- with(d, rnbinom(n, 3, mu = t * exp(0.6 + 0.4 * x + 0.3 * (g == "b"))) * (runif(n) > plogis(z - 0.7)))
d$z[c(5, 50)] <- NA

fits <- list()
for (model in c("zeroinfl", "hurdle")) for (dist in c("poisson", "negbin")) {
  fit <- function(...) eval.parent(substitute(get(model)(..., dist = dist, reltol = 1e-15)))
  fits[[paste(model, dist, "plain")]] <- fit(y ~ x + g | z, d)
  fits[[paste(model, dist, "offsets")]] <- fit(y ~ x * g | z + offset(t / 5), d, offset = log(t), subset = x > -1.5)
  fits[[paste(model, dist, "shared")]] <- fit(y ~ x + z + offset(log(t)), d)
  # With weights, zeroinfl's search for theta stops short of the maximum.
  fits[[paste(model, dist, "weighted")]] <- fit(y ~ 0 + g + x | z, d[rep(seq_len(n), d$w), ])
}
cases <- lapply(fits, function(fit) list(
  names = names(coef(fit)), coefficients = unname(coef(fit)), vcov = unname(vcov(fit)),
  theta = unname(fit$theta), log_theta_error = unname(fit$SE.logtheta), loglik = fit$loglik,
  aic = AIC(fit), bic = BIC(fit), df_residual = fit$df.residual
))
for (name in grep("plain|shared", names(fits), value = TRUE)) {
  fit <- fits[[name]]
  for (type in c("response", "count", "zero", "prob")) cases[[name]][[type]] <- unname(predict(fit, d[1:4, ], type))
  cases[[name]]$pearson <- unname(head(resid(fit)))
  cases[[name]]$text <- sub("(?s).*?(Pearson residuals:)", "\\1", printed(summary(fit)), perl = TRUE)
  if (grepl("poisson", name)) cases[[name]]$sandwich <- unname(sandwich::sandwich(fit))
}
write_reference(c(list(data = as.list(d)), cases), "zeros")

source("common.R")
suppressMessages({
  library(lmerTest)
  library(emmeans)
})

# Unbalanced, with slopes, a crossed grouping and a nested one.
set.seed(15)
n <- 160
d <- data.frame(
  g = sample(14, n, TRUE, prob = (1:14 + 3)), h = sample(letters[1:7], n, TRUE),
  a = sample(c("p", "q", "r"), n, TRUE, prob = 3:5), b = sample(c("u", "v"), n, TRUE),
  x = round(rnorm(n), 2), w = sample(3, n, TRUE), trials = sample(4:9, n, TRUE)
)
eta <- with(d, 0.4 * x + 0.5 * (a == "q") + rnorm(14, sd = 0.8)[g] + rnorm(14, sd = 0.5)[g] * x +
  rnorm(7, sd = 0.5)[factor(h)] + rnorm(42, sd = 0.5)[interaction(g, a)])
d$y <- round(eta + rnorm(n, sd = 0.7), 2)
d$hits <- rbinom(n, d$trials, plogis(eta))
d$count <- rnbinom(n, size = 4, mu = exp(1 + eta / 2) * d$w)
d$gappy <- replace(d$x, c(4, 9, 70), NA)
new <- data.frame(g = c(2, 99, 5), h = c("a", "b", "new"), a = "q", b = "v", x = c(-1, 0.5, 2), w = 2, gappy = 1)

# lme4's own tolerances leave the fourth digit open.
exact <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
settled <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9))
fits <- list(
  slopes = lmer(y ~ a * b + x + (x | g) + (1 | h), d, control = exact),
  apart = lmer(y ~ a + gappy + offset(w / 3) + (x || g), d, REML = FALSE, weights = w, subset = trials > 4, control = exact),
  nested = lmer(y ~ x + (1 | g / a), d, control = exact),
  factor = lmer(y ~ a + x + (0 + a | g), d, control = exact),
  logit = glmer(cbind(hits, trials - hits) ~ a + x + (x | g), d, binomial, control = settled),
  counts = glmer(count ~ a + x + offset(log(w)) + (1 | g) + (1 | h), d, poisson, control = settled)
)
table_of <- function(x) unname(as.matrix(x))
cases <- lapply(fits, function(fit) {
  effects <- as.data.frame(ranef(fit))
  variances <- as.data.frame(VarCorr(fit))
  list(
    table = unname(coef(summary(fit))), figures = c(logLik(fit), AIC(fit), BIC(fit), df.residual(fit)),
    singular = isSingular(fit), groups = variances$grp, variances = table_of(variances[c("vcov", "sdcor")]),
    levels = lapply(ranef(fit), rownames), effects = effects$condval, errors = effects$condsd,
    pearson = head(unname(residuals(fit, "pearson")), 20),
    new = unname(predict(fit, new, type = "response", allow.new.levels = TRUE)),
    typical = unname(predict(fit, new, re.form = NA))
  )
})

slopes <- fits$slopes
from_formula <- function(fit) {
  sub("(?s).*?(Formula:.*)Control:.*?\n", "\\1", printed(summary(fit)), perl = TRUE)
}
cases$slopes$text <- from_formula(slopes)
cases$logit$text <- from_formula(fits$logit)
cases$slopes$anova <- lapply(1:3, function(type) table_of(anova(slopes, type = type)))
cases$slopes$ranova <- table_of(ranova(slopes)[-1, c("logLik", "LRT", "Df")])
cases$factor$ranova <- table_of(ranova(fits$factor)[-1, c("logLik", "LRT", "Df")])
cases$slopes$drop1 <- table_of(drop1(as(slopes, "lmerMod"), test = "Chisq"))
cases$slopes$means <- table_of(as.data.frame(emmeans(slopes, "a", lmer.df = "satterthwaite"))[2:4])
cases$slopes$several <- table_of(anova(slopes, fits$nested, lm(y ~ x, d)))
cases$nested$profile <- unname(confint(fits$nested, quiet = TRUE))
cases$counts$drop1 <- table_of(drop1(fits$counts, test = "Chisq"))
cases$counts$deviance <- deviance(fits$counts)

quadrature <- glmer(cbind(hits, trials - hits) ~ x + (1 | g), d, binomial, nAGQ = 11, control = settled)
cases$quadrature <- list(table = unname(coef(summary(quadrature))), sd = unname(getME(quadrature, "theta")))
theta <- glmer.nb(count ~ a + x + offset(log(w)) + (1 | g), d, control = settled)
cases$theta <- list(
  coefficients = unname(fixef(theta)), theta = getME(theta, "glmer.nb.theta"), aic = AIC(theta)
)
# lme4 takes a singular fit's variances as known, so these errors are from its criterion's Hessian.
bound <- glmer(I(y > 0) ~ x + (x | h), d, binomial, control = settled)
hessian <- optimHess(unlist(getME(bound, c("theta", "beta"))), update(bound, devFunOnly = TRUE))
cases$bound <- unname(cbind(fixef(bound), sqrt(diag(2 * solve(hessian)))[4:5]))
cases$data <- as.list(d)
cases$new <- as.list(new)
write_reference(cases, "mixed")

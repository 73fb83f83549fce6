# R's tools. As in Python, a task takes the data and the model and returns its ways.

library(splines)

COMPARED_ROWS <- 1000

way <- function(run, read = identity, label = "", note = "") {
  list(run = run, read = read, label = label, note = note)
}

answer <- function(values = numeric(), errors = NULL, names = NULL) {
  list(values = I(as.numeric(values)), errors = if (length(errors)) I(as.numeric(errors)),
       names = if (length(names)) I(names))
}

estimates <- function(fit, errors = sqrt(diag(vcov(fit)))) answer(coef(fit), errors, names(coef(fit)))
first_rows <- function(values) answer(head(values, COMPARED_ROWS))
nothing <- function(result) answer()
printed <- function(fit) capture.output(print(summary(fit)))
family_of <- function(model) do.call(model$family, as.list(model$link))

base_fit <- function(data, model) {
  formula <- as.formula(model$formula)
  switch(model$family,
    gaussian = lm(formula, data),
    negative_binomial = MASS::glm.nb(formula, data),
    glm(formula, family_of(model), data)
  )
}

# A task that times `operation` alone.
on_a_fit <- function(operation, read = identity) function(data, model) {
  fit <- base_fit(data, model)
  list(way(function() operation(fit), read))
}

robust <- function(covariance) on_a_fit(function(fit) estimates(fit, sqrt(diag(covariance(fit)))))

save_plot <- function(fit) {
  png(tempfile(), width = 1000, height = 800)
  par(mfrow = c(2, 2))
  plot(fit)
  dev.off()
}

base_tasks <- list(
  fit = function(data, model) list(way(function() estimates(base_fit(data, model)))),
  confint = on_a_fit(function(fit) suppressMessages(confint(fit)), function(ends) answer(t(ends))),
  drop1 = on_a_fit(function(fit) drop1(fit, test = "Chisq"), function(table) answer(table$LRT)),
  anova = on_a_fit(function(fit) anova(fit, test = "Chisq"), function(table) answer(table$Deviance)),
  hc0 = robust(function(fit) sandwich::sandwich(fit)),
  hc3 = robust(function(fit) sandwich::vcovHC(fit, "HC3")),
  clustered = robust(function(fit) sandwich::vcovCL(fit, cluster = fit$model$f1)),
  hac = function(data, model) {
    robust(function(fit) sandwich::NeweyWest(fit, model$options$lags, prewhite = FALSE))(data, model)
  },
  cr2 = function(data, model) {
    by_sandwich <- function() {
      fit <- base_fit(data, model)
      estimates(fit, sqrt(diag(sandwich::vcovCL(fit, data$f2, type = "HC2"))))
    }
    by_estimatr <- function() {
      estimates(estimatr::lm_robust(as.formula(model$formula), data, clusters = f2))
    }
    list(way(by_sandwich, label = "sandwich", note = "no degrees of freedom"),
         way(by_estimatr, label = "estimatr"))
  },
  augment = on_a_fit(function(fit) broom::augment(fit), nothing),
  plot = on_a_fit(save_plot, nothing),
  step = function(data, model) {
    # step refits by evaluating the fit's call in this frame.
    fit <- lm(as.formula(model$formula), data)
    list(way(function() estimates(step(fit, direction = "both", trace = 0))))
  },
  ten_fold = function(data, model) {
    # cv.glm refits by evaluating the fit's call, so the call holds the formula and the family.
    fit <- do.call(glm, list(as.formula(model$formula), family_of(model), quote(data)))
    list(way(function() boot::cv.glm(data, fit, K = 10)$delta[1], answer))
  },
  leave_one_out = on_a_fit(function(fit) sqrt(mean(rstandard(fit, type = "predictive")^2)), answer),
  bootstrap = function(data, model) {
    refit <- function(data, rows) coef(base_fit(data[rows, ], model))
    run <- function() {
      boot::boot(data, refit, 1000, parallel = "multicore", ncpus = length(parallel::mcaffinity()))
    }
    list(way(run, function(result) answer(apply(result$t, 2, sd))))
  },
  predict = function(data, model) {
    fit <- base_fit(head(data, model$options$train), model)
    new <- head(data, model$options$new)
    list(way(function() predict(fit, new, type = "response"), first_rows))
  },
  groups = function(data, model) {
    run <- function() lapply(split(data, data$f1), function(group) estimates(base_fit(group, model)))
    list(way(run, function(answers) answers[[1]]))
  }
)

fastglm_fit <- function(data, model) {
  list(way(function() {
    x <- model.matrix(as.formula(model$formula), data)
    # Method 2 is Cholesky, the fastest of its solvers.
    fit <- if (model$family == "negative_binomial") {
      fastglm::fastglm_nb(x, data$y, method = 2)
    } else {
      fastglm::fastglm(x, data$y, family = family_of(model), method = 2)
    }
    answer(fit$coefficients, fit$se, colnames(x))
  }))
}

# A task that times a fixest fit and `operation` together: with the factors absorbed and, where
# they have few levels, also with them as columns.
with_fixest <- function(operation, read = identity) function(data, model) {
  fixest::setFixest_nthreads(length(parallel::mcaffinity()))
  estimate <- if (model$family == "gaussian") fixest::feols else fixest::feglm
  settings <- c(
    list(data = quote(data), vcov = "iid", notes = FALSE),
    lapply(Filter(length, model[c("weights", "offset")]), reformulate),
    if (model$family != "gaussian") list(family = family_of(model), ssc = fixest::ssc(K.adj = FALSE))
  )
  fixest_way <- function(formula, ...) {
    way(function() operation(do.call(estimate, c(list(formula), settings))), read, ...)
  }

  as_columns <- fixest_way(as.formula(model$formula), "columns")
  if (!length(model$factors)) return(list(as_columns))
  sums <- vapply(model[c("numbers", "factors")], paste, "", collapse = " + ")
  parts <- if (length(model$options$absorbed)) model$options$absorbed else paste(sums, collapse = " | ")
  absorbed <- fixest_way(as.formula(paste("y ~", parts)), "absorbed",
                         "factors absorbed, so no estimates for their levels")
  levels <- sum(lengths(lapply(data[model$factors], unique)))
  if (levels < 10 && model$coding == "{}") list(absorbed, as_columns) else list(absorbed)
}

panel <- function(data, model) {
  fixest::setFixest_nthreads(length(parallel::mcaffinity()))
  estimate <- if (model$family == "poisson") fixest::fepois else fixest::feols
  formula <- as.formula(paste("y ~", paste(model$numbers, collapse = " + "), "|", model$options$absorbed))
  list(way(function() {
    fit <- estimate(formula, data, cluster = ~firm, notes = FALSE)
    estimates(fit, fixest::se(fit))
  }))
}

discriminant <- function(name) function(data, model) {
  estimate <- getExportedValue("MASS", name)
  list(way(function() estimate(as.formula(model$formula), data),
           function(fit) answer(t(predict(fit, head(data, COMPARED_ROWS))$posterior))))
}

multinom <- function(data, model) {
  run <- function() {
    nnet::multinom(as.formula(model$formula), data, trace = FALSE, maxit = 1000, reltol = 1e-10)
  }
  list(way(run, function(fit) answer(t(coef(fit))), note = "no standard errors"))
}

polr <- function(data, model) {
  data$y <- ordered(data$y)
  list(way(function() {
    fit <- ordinal::clm(as.formula(model$formula), data = data, link = model$link)
    answer(fit$beta, sqrt(diag(vcov(fit)))[names(fit$beta)])
  }))
}

additive <- function(fit, ...) function(data, model) {
  list(way(
    function() fit(as.formula(model$formula), family_of(model), data, ...),
    function(fit) first_rows(fitted(fit))
  ))
}

rlm <- function(data, model) {
  psi <- getExportedValue("MASS", paste0("psi.", model$options$psi))
  list(way(function() estimates(MASS::rlm(as.formula(model$formula), data, psi = psi, acc = 1e-6, maxit = 100))))
}

lme4_fit <- function(data, model) {
  list(way(function() {
    formula <- as.formula(model$formula)
    fit <- if (model$family == "gaussian") lme4::lmer(formula, data) else lme4::glmer(formula, data, model$family)
    answer(lme4::fixef(fit), sqrt(diag(as.matrix(vcov(fit)))))
  }))
}

glmmTMB_fit <- function(data, model) {
  list(way(function() {
    fit <- glmmTMB::glmmTMB(as.formula(model$formula), data, model$family, REML = model$family == "gaussian")
    answer(glmmTMB::fixef(fit)$cond, sqrt(diag(vcov(fit)$cond)))
  }))
}

tweedie <- function(data, model) {
  list(way(function() estimates(glm(as.formula(model$formula), statmod::tweedie(1.5, 0), data))))
}

tweedie_power <- function(data, model) {
  suppressMessages(library(mgcv))  # tw() finds its helpers on the search path
  list(way(function() gam(as.formula(model$formula), tw(), data, method = "ML"),
           function(fit) answer(c(fit$family$getTheta(TRUE), -fit$gcv.ubre))))
}

lasso <- function(data, model) {
  run <- function() {
    x <- as.matrix(data[model$numbers])
    for (name in model$factors) x <- cbind(x, Matrix::t(Matrix::fac2sparse(data[[name]])))
    glmnet::cv.glmnet(x, data$y, family = model$family, standardize = FALSE,
                      foldid = (seq_len(nrow(x)) - 1) %% 10 + 1)
  }
  list(way(run, function(fit) answer(head(fit$cvm, 30))))
}

two_parts <- function(data, model) {
  fit <- getExportedValue("pscl", model$options[["function"]])
  formula <- as.formula(paste(model$formula, model$options$zero))
  list(way(function() estimates(fit(formula, data, dist = model$options$dist))))
}

tasks <- list(
  R = c(base_tasks, tweedie = tweedie),
  mgcv = list(tweedie_power = tweedie_power, gam = additive(mgcv::gam, method = "REML")),
  bam = list(gam = additive(mgcv::bam, discrete = TRUE, nthreads = 2)),
  fastglm = list(fit = fastglm_fit),
  fixest = list(
    fit = with_fixest(function(fit) estimates(fit, fixest::se(fit))),
    panel = panel,
    summary = with_fixest(printed, nothing),
    fitted_values = with_fixest(fitted, first_rows),
    loglik = with_fixest(logLik, answer)
  ),
  MASS = list(lda = discriminant("lda"), qda = discriminant("qda"), rlm = rlm),
  glmnet = list(lasso = lasso),
  pscl = list(two_parts = two_parts),
  nnet = list(multinom = multinom),
  ordinal = list(polr = polr),
  lme4 = list(mixed = lme4_fit),
  glmmTMB = list(mixed = glmmTMB_fit)
)

# R's own fits of one feature, for the tests of the exposure models.
suppressMessages({
  library(survival)
  library(logistf)
})

as_table <- function(estimate, se, p = NA) data.frame(name = names(estimate), estimate = estimate, se = se, p = p)

fit_model <- function(data, formula, family) {
  formula <- as.formula(formula)
  environment(formula) <- environment()
  w <- if (is.null(data[["w"]])) rep(1, nrow(data)) else data[["w"]]
  tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
  switch(family,
    linear = lm(formula, data, weights = w),
    logistic = glm(formula, quasibinomial, data, weights = w, control = glm.control(1e-14, 60)),
    conditional = clogit(formula, data, control = tight),
    cox = if (is.null(data[["w"]])) coxph(formula, data, control = tight, model = TRUE) else
      coxph(formula, data, weights = w, control = tight, cluster = seq_along(w))
  )
}

# Estimates and errors. Those of a GLM are robust if the data have weights or the column `unit`.
coefficients_of <- function(data, formula, family) {
  fit <- fit_model(data, formula, family)
  estimate <- na.omit(coef(fit))
  covariance <- if (family == "logistic") vcov(fit, dispersion = 1) else vcov(fit)
  if (family %in% c("linear", "logistic") && !is.null(c(data[["w"]], data$unit))) {
    scores <- model.matrix(fit) * weights(fit) * residuals(fit, "response")
    bread <- summary(fit)$cov.unscaled
    covariance <- bread %*% crossprod(rowsum(scores, if (is.null(data$unit)) seq_len(nrow(data)) else data$unit)) %*% bread
  }
  as_table(estimate, sqrt(diag(covariance))[names(estimate)])
}

likelihood_ratio <- function(data, formula, reduced, family) {
  loglik <- function(fit) if (family == "logistic") -deviance(fit) / 2 else tail(fit$loglik, 1)
  2 * (loglik(fit_model(data, formula, family)) - loglik(fit_model(data, reduced, family)))
}

# The likelihood ratio of one column, and its design effects at the estimate and at zero.
clustered_cox <- function(data, formula) {
  fit <- fit_model(data, formula, "cox")
  c(2 * diff(fit$loglik), fit$var / fit$naive.var, fit$score / fit$rscore)
}

proportionality_p <- function(data, formula) cox.zph(fit_model(data, formula, "cox"))$table["feature", "p"]

firth <- function(data, formula) {
  tight <- logistf.control(maxit = 2000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
  fit <- logistf(as.formula(formula), data, control = tight, plcontrol = logistpl.control(maxit = 2000))
  as_table(coef(fit), sqrt(diag(vcov(fit))), fit$prob)
}

# The maximum of coxph's own log-likelihood plus half the log of its information, for one column.
penalised_cox <- function(data, formula) {
  penalised <- function(beta) {
    fit <- suppressWarnings(coxph(as.formula(formula), data, init = beta, iter.max = 0))
    fit$loglik[2] - log(fit$var[1]) / 2
  }
  optimize(penalised, c(-12, 12), maximum = TRUE, tol = 1e-9)$maximum
}

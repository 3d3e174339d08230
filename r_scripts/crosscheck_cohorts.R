# R's own fits for a cross-check of the models of an outcome, and of pooling. Only numbers come in.

covariance_of <- function(fit, family, clusters) {
  if (family == "cox" || family == "conditional") return(vcov(fit))
  if (is.null(clusters)) return(if (family == "linear") vcov(fit) else summary(fit)$cov.unscaled)
  scores <- model.matrix(fit)[, !is.na(coef(fit))] * weights(fit) * residuals(fit, "response")
  bread <- summary(fit)$cov.unscaled
  bread %*% crossprod(rowsum(scores, clusters)) %*% bread
}

# One feature's model. `exposures` are its columns, and come first; `others` are all that it is adjusted for.
fit_exposure <- function(family, y, entry, exit, exposures, others, sets, w, clusters, firth) {
  strata <- survival::strata
  Surv <- survival::Surv
  coxph <- survival::coxph
  tight <- survival::coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 60)
  if (family %in% c("linear", "logistic")) others <- cbind(others, outer(sets, unique(sets)[-1], "=="))
  X <- cbind(exposures, others)
  colnames(X) <- seq_len(ncol(X))
  fit <- if (firth) {
    logistf::logistf(y ~ ., data.frame(y, X[, sort(qr(cbind(1, X))$pivot[seq_len(qr(cbind(1, X))$rank)])[-1] - 1]),
      pl = FALSE, control = logistf::logistf.control(maxit = 2000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
    )
  } else {
    times <- if (family == "cox") if (is.null(entry)) Surv(exit, y) else Surv(entry, exit, y)
    switch(family,
      linear = lm(y ~ X, weights = w),
      logistic = glm(y ~ X, quasibinomial, weights = w, control = glm.control(1e-14, 60)),
      conditional = survival::clogit(y ~ X + strata(sets), control = tight),
      cox = if (is.null(clusters)) coxph(times ~ X + strata(sets), control = tight) else
        coxph(times ~ X + strata(sets), weights = w, cluster = clusters, control = tight)
    )
  }
  own <- seq_len(ncol(exposures)) + (family %in% c("linear", "logistic"))
  covariance <- if (firth) vcov(fit) else covariance_of(fit, family, clusters)
  list(estimate = unname(coef(fit)[own]), se = unname(sqrt(diag(covariance))[own]))
}

# Compounds x quantities, from cohorts x compounds with NA for gaps.
pool_each <- function(estimates, errors) {
  control <- list(threshold = 1e-12, maxiter = 5000, stepadj = 0.5)
  pool <- function(compound) {
    present <- !is.na(estimates[, compound])
    unit <- median(errors[present, compound])
    y <- estimates[present, compound] / unit
    se <- errors[present, compound] / unit
    random <- metafor::rma(y, sei = se, control = control)
    fixed <- metafor::rma(y, sei = se, method = "EE")
    c(
      estimate = unit * random$beta[1], se = unit * random$se, tau2 = unit^2 * random$tau2, i2 = random$I2,
      p_random = random$pval, p_heterogeneity = random$QEp, estimate_fixed = unit * fixed$beta[1], se_fixed = unit * fixed$se
    )
  }
  as.list(as.data.frame(t(sapply(seq_len(ncol(estimates)), pool))))
}

## Pool each compound over the cohorts ----
# `estimates` and `errors` are cohorts x compounds. Each compound is fitted in units of its median error.

given <- saved$pooling
pool <- function(estimates, errors) {
  unit <- median(errors, na.rm = TRUE)
  y <- estimates[!is.na(errors)] / unit
  se <- errors[!is.na(errors)] / unit
  random <- metafor::rma(c(y), sei = c(se), control = list(threshold = 1e-12, maxiter = 5000, stepadj = 0.5))
  fixed <- metafor::rma(c(y), sei = c(se), method = "EE")
  c(
    unit * c(estimate = random$beta[1], se = random$se, low = random$ci.lb, high = random$ci.ub),
    unit * c(estimate_fixed = fixed$beta[1], se_fixed = fixed$se), tau2 = unit^2 * random$tau2, i2 = random$I2,
    p_random = random$pval, p_fixed = fixed$pval, p_heterogeneity = random$QEp, n_cohorts = random$k
  )
}
pooled <- data.frame(compound = given$compounds, t(mapply(pool, asplit(given$estimates, 2), asplit(given$errors, 2))))
pooled[c("ratio", "ratio_low", "ratio_high")] <- exp(pooled[c("estimate", "low", "high")])
compare("the pooling", pooled, "pooled", tolerance = 1e-5)

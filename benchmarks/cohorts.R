# The CPU time of R's loops over the columns of X, each as the exposure beside the covariates Z, with its standard error.
# Each is the least of three runs.

library(survival)

seconds_each <- function(X, one) {
  one(X[, 1])
  min(replicate(3, sum(system.time(apply(X, 2, one))[c("user.self", "sys.self")]))) / ncol(X)
}

time_coxph <- function(X, Z, time, event) seconds_each(X, function(x) coxph(Surv(time, event) ~ x + Z)$var[1])

time_coxph_fit <- function(X, Z, time, event) {
  y <- Surv(time, event)
  control <- coxph.control()
  seconds_each(X, function(x) coxph.fit(cbind(x, Z), y, NULL, NULL, NULL, control, NULL, "efron", NULL, FALSE)$var[1])
}

time_glm <- function(X, Z, event) seconds_each(X, function(x) vcov(glm(event ~ x + Z, binomial))[2, 2])

time_rfast <- function(X, Z, event) seconds_each(X, function(x) Rfast::glm_logistic(cbind(x, Z), event, full = TRUE))

time_metafor <- function(estimates, errors) {
  pool <- function(compound) metafor::rma(estimates[compound, ], sei = errors[compound, ])
  seconds_each(rbind(seq_len(nrow(estimates))), pool)
}

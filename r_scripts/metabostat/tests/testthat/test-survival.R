set.seed(2)
logs <- matrix(rnorm(60 * 6, 15), 60, dimnames = list(sprintf("P%02d", 1:60), sprintf("M%02d", 1:6)))
follow_up <- data.frame(days = rexp(60, exp(logs[, 1] - 15)), died = rbinom(60, 1, 0.8), row.names = rownames(logs))
cohort <- study(logs, follow_up, intensity_scale = "log2")
times <- with(follow_up, survival::Surv(days, died))

test_that("Surv on the left of a formula gives coxph's hazard ratio", {
  fit <- fit_features(cohort, survival::Surv(days, died) ~ feature)
  expected <- coef(survival::coxph(times ~ scale(logs[, 1])))
  row <- subset(fit$coefficients, coefficient == "feature" & feature == "M01")
  expect_equal(row$ratio, exp(unname(expected)), tolerance = 1e-6)
})

test_that("Surv names columns, is computed from them, or is an object", {
  c_index <- function(...) compare_quickly(cohort, ..., arms = "ridge")$summary$c_index
  expected <- c_index(outcome = Survival("days", "died"))
  expect_identical(c_index(outcome = Surv(days, died)), expected)
  expect_identical(c_index(outcome = times), expected)
  expect_identical(with_outcome(cohort, NULL, quote(Surv(days / 7, died == 1)), baseenv())$outcome$event, "died")
  expect_error(c_index(outcome = times[60:1]), "another order", class = "metabostat_input_error")
})

test_that("Surv is the y of a model", {
  model <- LassoCox(penalty = 1e-6)$fit(logs, times)
  expect_equal(unname(model$coef_), unname(coef(survival::coxph(times ~ logs))), tolerance = 1e-4)
})

## The default model of each feature ----
# Each hypothesis is that L %*% coefficients is zero. A merged study has a model for each block of features.

source("default_model.R")
given <- saved$default_model
has_information <- function(y) any(!is.na(y)) && (anyNA(y) || diff(range(y)) > 1e-12 * max(abs(y)))
tests <- NULL
for (block in given$blocks) {
  own <- block$columns[apply(values[, block$columns, drop = FALSE], 2, has_information)]
  for (hypothesis in block$hypotheses) {
    fit <- default_model(values[, own, drop = FALSE], block$X, hypothesis$L, limits[, own, drop = FALSE],
                         block$factors, block$groupings, block$n_absorbed)
    if (is.null(fit$estimate)) fit$estimate <- fit$se <- NA
    tests <- rbind(tests, data.frame(hypothesis = hypothesis$number, feature = features[own],
                                     estimate = given$unit * fit$estimate, se = given$unit * fit$se, p = fit$p))
  }
}
tests[given$also_called] <- tests$estimate
compare_tests("the default model", tests, given$tables, tolerance = 1e-5)

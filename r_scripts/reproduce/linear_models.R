## Each feature's linear or mixed model, on the samples that have it ----
# Each hypothesis is that L %*% coefficients is zero. Random term k has the columns Zk, which vary among the groups gk.

given <- saved$linear_models
random <- sprintf("(0 + Z%d | g%1$d)", seq_len(length(given$random) / 2))

fit_feature <- function(y, X) {
  formula <- reformulate(c("0 + X", random), "y")
  if (!length(random)) return(lm(formula, list(y = y, X = X)))
  closely <- lme4::lmerControl(optCtrl = list(xtol_abs = 1e-10, xtol_rel = 1e-10, ftol_abs = 1e-13))
  data <- as.data.frame(lapply(c(list(y = y, X = X), given$random), I))
  suppressWarnings(suppressMessages(lmerTest::lmer(formula, data, control = closely)))
}

test_hypothesis <- function(fit, L) {
  estimate <- L %*% coef(summary(fit))[, "Estimate"]
  covariance <- L %*% as.matrix(vcov(fit)) %*% t(L)
  f <- sum(estimate * solve(covariance, estimate)) / nrow(L)
  df <- if (length(random)) lmerTest::contestMD(fit, L)$DenDF else fit$df.residual
  p <- pf(f, nrow(L), df, lower.tail = FALSE)
  if (nrow(L) > 1) c(estimate = NA, se = NA, f = f, p = p) else c(estimate = estimate, se = sqrt(covariance), f = f, p = p)
}

tests <- list()
for (block in given$blocks) for (j in block$columns) {
  fit <- fit_feature(values[, j], block$X)
  found <- t(sapply(block$hypotheses, function(hypothesis) test_hypothesis(fit, hypothesis$L)))
  tests[[j]] <- data.frame(hypothesis = sapply(block$hypotheses, `[[`, "number"), feature = features[j], found)
}
tests <- do.call(rbind, tests)[c("hypothesis", "feature", given$compared)]
compare_tests("the linear models", tests, given$tables, tolerance = if (length(random)) 1e-3 else 1e-6)

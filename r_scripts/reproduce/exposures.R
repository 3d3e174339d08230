## One model of the outcome for each feature ----
# The feature is standardised, and multiplies the columns of `modifiers`. `others` is all that it is adjusted for.

library(survival)
given <- saved$exposures
response <- switch(given$family,
  cox = if (given$has_entry) "Surv(entry, exit, y)" else "Surv(exit, y)", conditional = "Surv(0 * y + 1, y)", "y"
)

fit_outcome <- function(X, d, firth = FALSE) {
  if (firth) return(logistf::logistf(d$y ~ X, pl = FALSE, control = logistf::logistf.control(2000, xconv = 1e-10, gconv = 1e-10)))
  formula <- reformulate(c(if (ncol(X)) "X" else "1", if (response != "y") "strata(set)"), response)
  closely <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 60)
  switch(given$family,
    linear = lm(formula, d, weights = w),
    logistic = { # glm's errors come from its last estimate but one, so it is run again from where it ended
      first <- glm(formula, quasibinomial, d, weights = w, control = glm.control(1e-14, 60))
      glm(formula, quasibinomial, d, weights = w, start = replace(coef(first), is.na(coef(first)), 0))
    },
    conditional = coxph(formula, d, ties = "exact", control = closely), # as clogit does it
    cox = coxph(formula, d, weights = w, robust = FALSE, control = closely)
  )
}

# The model's own covariance or, with clusters or weights, the sandwich.
covariance_of <- function(fit, d) {
  if (given$is_robust && given$family == "cox") return(crossprod(as.matrix(residuals(fit, "dfbeta", collapse = d$cluster, weighted = TRUE))))
  if (!inherits(fit, "lm") || (given$family == "linear" && !given$is_robust)) return(vcov(fit, complete = FALSE))
  bread <- summary(fit)$cov.unscaled
  if (!given$is_robust) return(bread)
  scores <- model.matrix(fit)[, !is.na(coef(fit))] * d$w * residuals(fit, "response")
  bread %*% crossprod(rowsum(scores, d$cluster)) %*% bread
}

# About the mean of the likelihood ratio in a study of this size.
bartlett_factor <- function(fit, d) {
  cases <- tapply(d$y, d$set, sum)
  controls <- tapply(1 - d$y, d$set, sum)
  balanced <- switch(given$family,
    cox = 4 * cases, logistic = 4 * cases * controls / (cases + controls), conditional = pmin(cases, controls)
  )
  profiled <- if (given$family == "logistic") length(cases) - 1 else 0
  n_coefficients <- sum(!is.na(coef(fit))) - profiled - (profiled > 0)
  (1 + (n_coefficients + 1) / sum(balanced)) * nrow(d) / (nrow(d) - profiled)
}

# The likelihood ratio test of some columns. A linear model's is of the normal scores of its outcome.
ratio_test <- function(fit, X, d, columns, others) {
  if (given$family == "linear") {
    d$y <- qnorm((rank(round(residuals(fit_outcome(others, d)) / sd(d$y), 10)) - 3 / 8) / (nrow(d) + 1 / 4))
    return(anova(fit_outcome(X[, -columns, drop = FALSE], d), fit_outcome(X, d))$`Pr(>F)`[2])
  }
  null <- fit_outcome(X[, -columns, drop = FALSE], d)
  ratio <- if (given$family == "logistic") deviance(null) - deviance(fit) else 2 * (fit$loglik[2] - tail(null$loglik, 1))
  pchisq(ratio / bartlett_factor(fit, d), length(columns), lower.tail = FALSE)
}

tests <- list()
for (block in given$blocks) for (k in seq_along(block$columns)) {
  x <- values[, block$columns[k]]
  if (!given$is_complete_cases) x[is.na(x)] <- block$filled[[k]]
  rows <- intersect(block$informative, which(!is.na(x)))
  d <- as.data.frame(block$samples)[rows, ]
  others <- block$others[rows, , drop = FALSE]
  X <- cbind(drop(scale(x))[rows] * block$modifiers[rows, , drop = FALSE], others)
  fit <- fit_outcome(X, d, block$firth[k])
  own <- seq_len(ncol(block$modifiers)) + given$family %in% c("linear", "logistic")
  estimate <- unname(coef(fit)[own])
  se <- unname(sqrt(diag(covariance_of(fit, d)))[own])
  df <- if (given$family == "linear" && !given$is_robust) fit$df.residual else Inf
  found <- data.frame(hypothesis = given$hypotheses, feature = features[block$columns[k]], estimate, se,
                      low = estimate - qt(0.975, df) * se, high = estimate + qt(0.975, df) * se, p = NA)
  if (given$by_wald) found$p <- 2 * pt(-abs(estimate / se), df)
  if (!given$by_wald && !given$is_robust && !block$firth[k]) {
    found$p <- sapply(seq_along(own), function(column) ratio_test(fit, X, d, column, others))
  }
  tests[[length(tests) + 1]] <- found
}
tests <- do.call(rbind, tests)
tests[c("ratio", "ratio_low", "ratio_high")] <- exp(tests[c("estimate", "low", "high")])
compare_tests("the models of the outcome", tests[names(tests) != "p"], given$tables)
compare_tests("the models of the outcome", na.omit(tests[c("hypothesis", "feature", "p")]), given$tables)

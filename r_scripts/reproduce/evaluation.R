## The locked panel's score of each new sample ----
# `X` is samples x terms: the prepared features, the clinical terms and the intercept.

given <- saved$evaluation
score <- drop(given$X %*% given$coefficients)
compare("the panel's coefficients", list(given$terms, coefficient = given$coefficients), "coefficients")
compare("the scores", list(given$samples, score = score), "predictions")

## Its performance ----
# From the saved scores, since rounding error would break their ties.

if (length(given$times)) {
  times <- do.call(survival::Surv, asplit(given$times, 2))
  found <- c(c_index = survival::concordance(times ~ round(given$score, 10), reverse = TRUE, timefix = FALSE)$concordance)
} else {
  compare("the scores", list(given$samples, probability = plogis(score)), "predictions")
  is_case <- given$is_case
  called <- plogis(given$score) >= given$cutoff
  auc <- (mean(rank(given$score)[is_case]) - (sum(is_case) + 1) / 2) / sum(!is_case)
  found <- c(auc = auc, auc_delong = auc, sensitivity = mean(called[is_case]), specificity = mean(!called[!is_case]))
}
compare("the performance", list(names(found), estimate = found), "performance")

## Each method's performance, from its held-out predictions ----
# `predicted` and `score` are samples x responses x repeats; `folds` and `called` are samples x repeats.

given <- saved$held_out
truth <- given$truth

auc <- function(score, is_case) (mean(rank(score)[is_case]) - (sum(is_case) + 1) / 2) / sum(!is_case)
in_a_fold <- list(
  auc = function(score, truth) mean(sapply(seq_len(ncol(truth)), function(k) auc(score[, k], truth[, k] == 1)), na.rm = TRUE),
  c_index = function(score, truth) {
    survival::concordance(do.call(survival::Surv, asplit(truth, 2)) ~ score[, 1], reverse = TRUE, timefix = FALSE)$concordance
  }
)
over_the_folds <- function(measure, score) {
  each <- lapply(seq_len(ncol(given$folds)), function(k) {
    sapply(split(seq_len(nrow(truth)), given$folds[, k]), function(rows) {
      measure(matrix(score[rows, , k], length(rows)), truth[rows, , drop = FALSE])
    })
  })
  mean(unlist(each), na.rm = TRUE)
}

for (arm in given$arms) {
  found <- list(arm$name)
  for (name in intersect(names(in_a_fold), given$metrics)) found[[name]] <- over_the_folds(in_a_fold[[name]], arm$score)
  if ("q2" %in% given$metrics) {
    q2 <- apply(arm$predicted, 3, function(each) 1 - mean(colSums((each - truth)^2) / colSums(scale(truth, scale = FALSE)^2)))
    found[c("q2", "q2_sd")] <- list(mean(q2), sd(q2))
    if (is.null(given$classes)) found$rmse <- sqrt(mean((arm$predicted - c(truth))^2))
  }
  if (length(given$classes)) found$balanced_accuracy <- mean(tapply(rowMeans(arm$called == given$classes), given$classes, mean))
  compare("the held-out metrics", found, "summary")
}

# A shuffle counts if it does as well as the real labels. For the adjusted p, it counts with its best method.
if (length(given$shuffled)) {
  p_against <- function(tested, null) max((sum(null >= tested - 1e-9) + 1) / (length(null) + 1), given$smallest_p)
  compare("the permutation test", list(
    sapply(given$arms, `[[`, "name"), p = mapply(p_against, given$tested, asplit(given$shuffled, 2)),
    p_adjusted = sapply(given$tested, p_against, apply(given$shuffled, 1, max))
  ), "summary")
}

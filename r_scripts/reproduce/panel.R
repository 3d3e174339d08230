## The panel's coefficients: a ridge regression on what the clinical columns and batches leave of its features ----

given <- saved$panel
w <- given$weights / sum(given$weights)
left <- sqrt(w) * as.matrix(lm.wfit(cbind(rep(1, length(w)), given$nuisance), given$X, w)$residuals)
sds <- sqrt(colSums(left^2))
Z <- sweep(left, 2, sds, "/")
direction <- drop(solve(crossprod(Z) + diag(given$ridge, ncol(Z)), crossprod(Z, sqrt(w) * given$response))) / sds
found <- list(given$features, coefficient = direction * given$length / sqrt(sum(direction^2)))
for (name in c("panel", "coefficients")) compare("the panel's coefficients", found, name)

## Its held-out performance ----
# `margins` is samples x repeats: how far a sample's score lay above the cut-off of its fold.
# `truth` is 1 for a case, or has the columns of Surv(). A pair counts if its first sample should score higher.

ordered_pairs <- function(truth) {
  event <- truth[, ncol(truth)] == 1
  if (ncol(truth) == 1) return(outer(event, !event))
  exit <- truth[, ncol(truth) - 1]
  entry <- if (ncol(truth) == 3) truth[, 1] else exit - Inf
  event * outer(exit, entry, ">") * (outer(exit, exit, "<") | t(t(outer(exit, exit, "==")) & !event))
}
concordant <- total <- 0
for (k in seq_len(ncol(given$folds))) for (rows in split(seq_along(w), list(given$folds[, k], given$batch), drop = TRUE)) {
  pairs <- outer(w[rows], w[rows]) * ordered_pairs(given$truth[rows, , drop = FALSE]) * outer(given$unit[rows], given$unit[rows], "!=")
  lead <- round(outer(given$margins[rows, k], given$margins[rows, k], "-"), 10)
  concordant <- concordant + sum(pairs * (sign(lead) + 1) / 2)
  total <- total + sum(pairs)
}
found <- c(auc = concordant / total, c_index = concordant / total)
if (ncol(given$truth) == 1) {
  called <- rowMeans(given$margins >= 0)
  found["sensitivity"] <- weighted.mean(called, given$balanced * c(given$truth))
  found["specificity"] <- weighted.mean(1 - called, given$balanced * c(1 - given$truth))
}
compare("the held-out metrics", list(names(found), estimate = found), "performance")

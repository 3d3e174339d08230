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

concordant <- total <- 0
for (k in seq_len(ncol(given$folds))) for (rows in split(seq_along(w), list(given$folds[, k], given$batch), drop = TRUE)) {
  pairs <- outer(w[rows], w[rows]) * outer(given$y[rows], given$y[rows], ">") * outer(given$unit[rows], given$unit[rows], "!=")
  lead <- round(outer(given$margins[rows, k], given$margins[rows, k], "-"), 10)
  concordant <- concordant + sum(pairs * (sign(lead) + 1) / 2)
  total <- total + sum(pairs)
}
called <- rowMeans(given$margins >= 0)
compare("the held-out metrics", list(c("auc", "sensitivity", "specificity"), estimate = c(
  concordant / total, weighted.mean(called, given$balanced * given$y), weighted.mean(1 - called, given$balanced * (1 - given$y))
)), "performance")

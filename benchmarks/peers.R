# The R peers. Each function times itself, so that the bridge is not counted, and returns what is compared.

timed <- function(work) {
  start <- proc.time()[["elapsed"]]
  value <- work()
  list(seconds = proc.time()[["elapsed"]] - start, value = value)
}

# Each column of `copies` is a resample, with its folds in the same column of `folds`. `tune` gives coefficients.
resamples <- function(X, y, copies, folds, tune) {
  timed(function() {
    sapply(seq_len(ncol(copies)), function(b) {
      rows <- copies[, b] > 0
      w <- copies[rows, b]
      Z <- sweep(X[rows, ], 2, colSums(X[rows, ] * w) / sum(w))
      Z <- sweep(Z, 2, sqrt(colSums(Z^2 * w) / sum(w)), "/")
      top <- max(abs(crossprod(Z, w * (y[rows] - weighted.mean(y[rows], w))))) * (1 + 1e-6)
      as.numeric(tune(Z, y[rows], w, folds[rows, b], top * 0.01^(0:29 / 29)) != 0)
    })
  })
}

glmnet_resamples <- function(X, y, copies, folds) {
  resamples(X, y, copies, folds, function(Z, y, w, fold, grid) {
    fit <- glmnet::cv.glmnet(Z, y, w, lambda = grid / sum(w), foldid = fold, family = "binomial", standardize = FALSE)
    as.numeric(coef(fit, s = "lambda.min"))[-1]
  })
}

optl1_resamples <- function(X, y, copies, folds) {
  resamples(X, y, copies, folds, function(Z, y, w, fold, grid) {
    rows <- rep(seq_along(y), w)
    penalized::optL1(y[rows], Z[rows, ], minlambda1 = min(grid), maxlambda1 = max(grid), fold = fold[rows],
                     model = "logistic", trace = FALSE)$fullfit@penalized
  })
}

ropls_permutations <- function(X, y, count) {
  timed(function() {
    fit <- ropls::opls(X, factor(y), 1, 2, permI = count, fig.pdfC = "none", info.txtC = "none")
    unname(fit@vipVn)
  })
}

# Only the tests that each feature's route needs; Levene's is a t-test of the absolute deviations.
battery_loop <- function(X, y) {
  timed(function() {
    p.adjust(apply(X, 2, function(x) {
      a <- x[y == 0 & !is.na(x)]
      b <- x[y == 1 & !is.na(x)]
      if (shapiro.test(a)$p.value < 0.05 || shapiro.test(b)$p.value < 0.05) return(wilcox.test(b, a)$p.value)
      equal <- t.test(abs(a - median(a)), abs(b - median(b)), var.equal = TRUE)$p.value >= 0.05
      t.test(b, a, var.equal = equal)$p.value
    }), "BH")
  })
}

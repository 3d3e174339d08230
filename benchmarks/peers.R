# glmnet as a peer. It times itself, so that the bridge is not counted.

# Each column of `copies` is a resample, with its folds in the same column of `folds`.
glmnet_resamples <- function(X, y, copies, folds) {
  selected_in <- function(b) {
    rows <- copies[, b] > 0
    w <- copies[rows, b]
    Z <- sweep(X[rows, ], 2, colSums(X[rows, ] * w) / sum(w))
    Z <- sweep(Z, 2, sqrt(colSums(Z^2 * w) / sum(w)), "/")
    top <- max(abs(crossprod(Z, w * (y[rows] - weighted.mean(y[rows], w))))) * (1 + 1e-6)
    fit <- glmnet::cv.glmnet(Z, y[rows], w,
      lambda = top * 0.01^(0:29 / 29) / sum(w), foldid = folds[rows, b], family = "binomial", standardize = FALSE
    )
    as.numeric(as.numeric(coef(fit, s = "lambda.min"))[-1] != 0)
  }
  selected_in(1) # loads the package
  seconds <- system.time(value <- sapply(seq_len(ncol(copies)), selected_in))[["user.self"]]
  list(seconds = seconds, value = value)
}

# One tuned Cox LASSO, over the same 30 penalties, and its coefficients at one of them.
glmnet_cox <- function(X, y, folds, grid, penalty) {
  Z <- scale(X) * sqrt(nrow(X) / (nrow(X) - 1))
  times <- survival::Surv(y[, 1], y[, 2])
  tune <- function() {
    glmnet::cv.glmnet(Z, times,
      family = "cox", cox.ties = "breslow", lambda = grid / nrow(X), foldid = folds, standardize = FALSE
    )
  }
  loadNamespace("glmnet")
  seconds <- system.time(fit <- tune())[["user.self"]]
  list(seconds = seconds, value = as.numeric(coef(fit, s = penalty / nrow(X))))
}

time_cor_test <- function(X, Y, method) {
  seconds <- system.time(
    for (i in seq_len(ncol(X))) for (j in seq_len(ncol(Y))) cor.test(X[, i], Y[, j], method = method, exact = FALSE)
  )
  seconds[["user.self"]] + seconds[["sys.self"]]
}

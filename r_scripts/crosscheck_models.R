# The latent-variable models of the cross-check, by prcomp, pls and ropls. X is complete and has no constant column.

ropls_script <- new.env()
sys.source(file.path(script_folder, "ropls.R"), ropls_script)

scaling_of <- function(X, scaling) {
  sds <- apply(X, 2, stats::sd)
  divisor <- switch(scaling, uv = sds, pareto = sqrt(sds), center = rep(1, ncol(X)))
  divisor[sds <= 1e-12 * abs(colMeans(X))] <- 1 # constant within a fold
  list(centre = colMeans(X), divisor = divisor)
}

scaled <- function(X, by) t((t(X) - by$centre) / by$divisor)

# A bare matrix, without the class, names and other attributes that packages add.
bare <- function(M) matrix(as.vector(M), NROW(M))

# How many PLS components the data determine, up to `most`. Once next to no covariance with Y is left, a component
# is mostly rounding error, and two correct programs would disagree on it.
determined_components <- function(X, Y, most, scaling) {
  Z <- scaled(X, scaling_of(X, scaling))
  sizes <- numeric()
  for (k in seq_len(most)) {
    covariance <- svd(crossprod(Z, Y), nu = 1, nv = 0)
    sizes[k] <- covariance$d[1]
    if (sizes[k] <= 1e-4 * sizes[1]) return(max(1, k - 1))
    score <- Z %*% covariance$u
    Z <- Z - score %*% crossprod(score, Z) / sum(score^2)
  }
  most
}

determined_in_folds <- function(X, y, folds, settings) {
  count <- settings$n_components
  for (fold in c(-1, unique(folds))) { # no row is in fold -1
    kept <- folds != fold
    count <- determined_components(X[kept, , drop = FALSE], y[kept], count, settings$scaling)
  }
  count
}

pca_by_prcomp <- function(X, count, scaling) {
  fit <- stats::prcomp(scaled(X, scaling_of(X, scaling)), center = FALSE, rank. = count)
  list(scores = bare(fit$x), loadings = bare(fit$rotation), r2x = (fit$sdev^2 / sum(fit$sdev^2))[seq_len(count)])
}

# For one response, and converged for several, the kernel algorithm gives the components of NIPALS.
fit_pls <- function(X, Y, count, scaling) {
  by <- scaling_of(X, scaling)
  Z <- scaled(X, by)
  c(pls::kernelpls.fit(Z, as.matrix(Y), count), list(by = by, Z = Z))
}

# 1 - PRESS / SSY for 1 to `count` components, with the scaling and the model refitted in each fold.
leak_free_q2 <- function(X, y, count, scaling, folds) {
  press <- numeric(count)
  for (fold in unique(folds)) {
    out <- folds == fold
    fit <- fit_pls(X[!out, , drop = FALSE], y[!out], count, scaling)
    predicted <- scaled(X[out, , drop = FALSE], fit$by) %*% bare(fit$coefficients) + fit$Ymeans
    press <- press + colSums((predicted - y[out])^2)
  }
  1 - press / sum((y - mean(y))^2)
}

plsda_by_pls <- function(X, y, count, scaling, folds) {
  fit <- fit_pls(X, y, count, scaling)
  explained <- colSums(fit$scores^2) * as.vector(fit$Yloadings)^2
  list(
    scores = bare(fit$scores), weights = bare(fit$loading.weights), loadings = bare(fit$loadings),
    coefficients = fit$coefficients[, 1, count] / fit$by$divisor,
    vip = drop(sqrt(ncol(X) * bare(fit$loading.weights)^2 %*% explained / sum(explained))),
    r2x = sum(fit$Xvar) / fit$Xtotvar, r2y = sum(explained) / sum((y - mean(y))^2),
    q2 = leak_free_q2(X, y, count, scaling, folds)
  )
}

# OPLS is a rotation of the PLS model with as many components. The predictive score is proportional to the fitted
# response, and the orthogonal weights are the later PLS weights with their signs reversed.
oplsda_by_pls <- function(X, y, count, scaling, folds) {
  fit <- fit_pls(X, y, count, scaling)
  W <- bare(fit$loading.weights)
  coefficients <- fit$coefficients[, 1, count]
  fitted <- drop(fit$Z %*% coefficients)
  score <- fitted / sum(coefficients * W[, 1])
  orthogonal <- -fit$Z %*% W[, -1, drop = FALSE]
  for (k in seq_len(count - 1)[-1]) {
    orthogonal[, k] <- stats::lm.fit(orthogonal[, seq_len(k - 1), drop = FALSE], orthogonal[, k])$residuals
  }
  loading <- drop(crossprod(fit$Z, score)) / sum(score^2)
  list(
    scores = score, weights = W[, 1], loadings = loading, orthogonal_scores = bare(orthogonal),
    coefficients = coefficients / fit$by$divisor, vip = abs(loading) * sqrt(ncol(X) / sum(loading^2)),
    r2x = sum(fit$Xvar) / fit$Xtotvar, r2y = sum(fitted^2) / sum((y - mean(y))^2),
    q2 = leak_free_q2(X, y, count, scaling, folds)[count]
  )
}

# Y has a 0/1 column per level of a categorical factor, in order of appearance, and a column from 0 to 1 per ordinal one.
y_blocks <- function(categorical, ordinal) {
  blocks <- lapply(categorical, function(level) outer(level, unique(level), "==") + 0)
  axes <- lapply(ordinal, function(position) (position - min(position)) / diff(range(position)))
  c(blocks, axes)
}

structured_by_pls <- function(X, blocks, count) {
  fit <- fit_pls(X, do.call(cbind, blocks), count, "center")
  explained <- colSums(fit$scores^2) * t(bare(fit$Yloadings))^2
  vip <- sqrt(ncol(X) * bare(fit$loading.weights)^2 %*% prop.table(explained, 2))
  factor_of <- rep(seq_along(blocks), sapply(blocks, NCOL))
  list(
    scores = bare(fit$scores), weights = bare(fit$loading.weights), loadings = bare(fit$loadings),
    coefficients = bare(fit$coefficients[, , count]), predictions = bare(fit$fitted.values[, , count]),
    vip = bare(sapply(unique(factor_of), function(k) apply(vip[, factor_of == k, drop = FALSE], 1, max)))
  )
}

fit_ropls <- function(X, y, predictive, orthogonal, scaling) {
  fit <- ropls_script$fit(unname(X), if (!is.null(y)) factor(y), predictive, orthogonal, scaling)
  if (length(fit$dropped)) stop("ropls dropped features for their tiny variance; rescale the intensities")
  fit
}

pca_by_ropls <- function(X, count, scaling) {
  fit <- fit_ropls(X, NULL, count, 0, scaling)
  list(scores = fit$scoreMN, loadings = fit$loadingMN)
}

plsda_by_ropls <- function(X, y, count, scaling) {
  fit <- fit_ropls(X, y, count, 0, scaling)
  list(scores = fit$scoreMN, weights = fit$weightMN, loadings = fit$loadingMN, vip = fit$vipVn)
}

oplsda_by_ropls <- function(X, y, count, scaling) {
  if (count < 2) stop("ropls fits OPLS only with an orthogonal component")
  fit <- fit_ropls(X, y, 1, count - 1, scaling)
  list(
    scores = fit$scoreMN[, 1], weights = fit$weightMN[, 1], loadings = fit$loadingMN[, 1],
    orthogonal_scores = fit$orthoScoreMN, vip = fit$vipVn, orthogonal_vip = fit$orthoVipVn
  )
}

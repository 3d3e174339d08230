# The cross-check of several groups and of a quantity. crosscheck.R sources it.

# The samples that have a label, with their subjects.
labelled <- function(X, sheet, column, subject) {
  rows <- !is.na(sheet[[column]])
  X <- X[rows, , drop = FALSE]
  sheet <- sheet[rows, , drop = FALSE]
  subjects <- if (length(subject)) sheet[[subject]]
  if (anyNA(subjects)) fail("some samples have no subject: ", quoted(rownames(X)[is.na(subjects)]))
  list(X = X, labels = sheet[[column]], subjects = subjects, data = describe(X, sheet, c(column, subject)))
}

plsda_of_classes <- function(X, Y, count, scaling) {
  spread <- apply(Y, 2, stats::sd)
  fit <- fit_pls(X, t(t(Y) / spread), count, scaling)
  explained <- colSums(fit$scores^2) * colSums(bare(fit$Yloadings)^2)
  list(
    scores = bare(fit$scores), weights = bare(fit$loading.weights), loadings = bare(fit$loadings),
    coefficients = t(t(bare(fit$coefficients[, , count])) * spread) / fit$by$divisor,
    vip = drop(sqrt(ncol(X) * bare(fit$loading.weights)^2 %*% explained / sum(explained))),
    r2x = sum(fit$Xvar) / fit$Xtotvar, r2y = sum(explained) / ((nrow(Y) - 1) * ncol(Y))
  )
}

# With an even number of classes the coefficients are not unique, so the probabilities are compared.
multinomial_values <- function(X, Y, folds) {
  Z <- standardised(X)
  grid <- penalties_from(max(abs(crossprod(Z, scale(Y, scale = FALSE)))))
  held_out <- multinomial_cv_loglik(Z, Y, grid, folds, 0)
  best <- best_score(held_out)
  odds <- exp(cbind(1, Z) %*% t(multinomial_path(Z, Y, grid[seq_len(best)], 0)[[best]]))
  list(held_out_likelihood = held_out, penalty = grid[best], probabilities = bare(odds / rowSums(odds)))
}

several_groups <- function(X, sheet, settings) {
  part <- labelled(X, sheet, settings$group, settings$subject)
  y <- match(part$labels, unique(part$labels))
  Y <- diag(max(y))[y, ]
  if (min(colSums(Y)) < 2) fail("each group needs at least two samples")
  presence <- rowsum(1 - is.na(part$X), y) / colSums(Y)
  M <- complete(part$X, apply(presence, 2, max) >= 0.8, settings$intensity_scale)
  folds <- deal_folds(find_units(M, part$subjects), y)
  count <- determined_components(M, Y, settings$n_components, settings$scaling)
  list(
    data = c(part$data, list(folds = folds, n_components = count)),
    results = list(
      plsda_classes = attempt(plsda_of_classes(M, Y, count, settings$scaling), "pls"),
      lasso_classes = attempt(multinomial_values(M, Y, folds), "glmnet")
    )
  )
}

linear_values <- function(X, y, folds) {
  Z <- standardised(X)
  spread <- sqrt(mean((y - mean(y))^2))
  z <- (y - mean(y)) / spread
  grid <- penalties_from(largest_penalty(Z, z, "linear"))
  held_out <- cv_loglik(Z, z, grid, folds, 0, family = "linear")
  best <- best_score(held_out)
  coef <- shared_equally(path(Z, z, grid[seq_len(best)], 0, "linear")$coefs[best, ], Z)
  list(
    held_out_error = -2 * held_out * spread^2 / length(y), penalty = spread * grid[best], selected = coef != 0,
    coefficients = coef, predictions = mean(y) + spread * drop(Z %*% coef)
  )
}

quantity <- function(X, sheet, settings) {
  part <- labelled(X, sheet, settings$outcome, settings$subject)
  y <- suppressWarnings(as.numeric(part$labels))
  if (anyNA(y)) fail("the outcome must be numbers, not ", quoted(unique(part$labels[is.na(y)])))
  M <- complete(part$X, colMeans(!is.na(part$X)) >= 0.5, settings$intensity_scale)
  units <- find_units(M, part$subjects)
  units <- match(units, unique(units))
  folds <- as.vector((rank(tapply(y, units, mean), ties.method = "first") - 1) %% 5)[units]
  count <- determined_in_folds(M, y, folds, settings)
  list(
    data = c(part$data, list(folds = folds, n_components = count)),
    results = list(
      opls_quantity = attempt(oplsda_by_pls(M, y, count, settings$scaling, folds), "pls"),
      lasso_quantity = attempt(linear_values(M, y, folds), "penalized")
    )
  )
}

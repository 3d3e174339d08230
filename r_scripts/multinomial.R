# Multinomial LASSO, ridge and elastic net with glmnet, on the scale of penalized's penalties.
#
# Z holds standardised columns, Y has a 0/1 column per class, and folds are labelled from 0. The objective is the
# summed log-likelihood - lambda1 * sum(abs(coef)) - lambda2 / 2 * sum(coef^2).

PRECISION <- list(thresh = 1e-18, maxit = 1e7)

# The last of `steps` must be the penalty wanted; the others lead glmnet there.
run_glmnet <- function(Z, Y, steps, alpha) {
  precision <- if ("control" %in% names(formals(glmnet::glmnet))) list(control = PRECISION) else PRECISION
  solve <- function(...) {
    # glmnet needs two columns, and ignores a constant one.
    glmnet::glmnet(cbind(Z, 0), Y, "multinomial", alpha = alpha, lambda = steps / nrow(Z), standardize = FALSE, ...)
  }
  object <- do.call(solve, precision)
  if (length(object$lambda) < length(steps)) stop("glmnet did not converge. Use a larger penalty.")
  object
}

# Classes by the intercept and the columns of Z.
solution_at <- function(object, step) {
  coef <- t(vapply(object$beta, function(beta) beta[, step], numeric(object$dim[1])))
  unname(cbind(object$a0[, step], coef[, -ncol(coef), drop = FALSE]))
}

multinomial_fit <- function(Z, Y, lambda1, lambda2) {
  steps <- (lambda1 + lambda2) * 2^(6:0)
  object <- run_glmnet(Z, Y, steps, lambda1 / (lambda1 + lambda2))
  list(solution = solution_at(object, length(steps)), r_object = object)
}

# A solution per penalty. With a ridge, glmnet's alpha differs at each, so each is a fit of its own.
multinomial_path <- function(Z, Y, grid, lambda2) {
  if (lambda2 > 0) return(lapply(grid, function(lambda1) multinomial_fit(Z, Y, lambda1, lambda2)$solution))
  object <- run_glmnet(Z, Y, grid, 1)
  lapply(seq_along(grid), function(step) solution_at(object, step))
}

multinomial_loglik <- function(solution, Z, Y) {
  predictor <- cbind(1, Z) %*% t(solution)
  predictor <- predictor - apply(predictor, 1, max)
  sum(Y * predictor) - sum(log(rowSums(exp(predictor))))
}

# The held-out log-likelihood at each penalty, summed over all samples.
multinomial_cv_loglik <- function(Z, Y, grid, folds, lambda2) {
  total <- numeric(length(grid))
  for (fold in unique(folds)) {
    out <- folds == fold
    solutions <- multinomial_path(Z[!out, , drop = FALSE], Y[!out, , drop = FALSE], grid, lambda2)
    total <- total + vapply(solutions, multinomial_loglik, 0, Z[out, , drop = FALSE], Y[out, , drop = FALSE])
  }
  total
}

## Each method, fitted to all the samples with the complexity that was chosen ----

given <- saved$final_fits
Y <- scale(given$Y)

# OPLS is a rotation of the PLS model with as many components. Its VIP comes from the predictive loading.
for (arm in given$pls) {
  X <- given$X[, arm$columns, drop = FALSE]
  Z <- scale(X, scale = apply(X, 2, sd)^arm$power)
  fit <- pls::plsr(Y ~ Z, ncomp = arm$n_components)
  fitted <- fitted(fit)[, , arm$n_components]
  explained <- colSums(fit$scores^2) * colSums(fit$Yloadings^2)
  importance <- drop(if (arm$is_orthogonal) crossprod(Z, fitted)^2 else fit$loading.weights^2 %*% explained)
  vip <- sqrt(importance / mean(importance))
  if (given$has_r2y) compare("the PLS models", list(arm$name, r2y = sum(fitted^2) / sum(Y^2)), "summary")
  compare("the PLS models", setNames(list(given$features[arm$columns], vip), c("", paste0("vip_", arm$name))), "markers")
}

# The penalties are on the scale of the summed log-likelihood, and glmnet's on that of the mean.
for (arm in given$lasso) {
  n <- nrow(Y)
  Z <- scale(given$X[, arm$columns, drop = FALSE]) * sqrt(n / (n - 1))
  unit <- if (arm$family == "gaussian") sd(given$Y) * sqrt((n - 1) / n) else 1
  y <- if (arm$family == "cox") do.call(survival::Surv, asplit(given$truth, 2)) else drop(given$Y) / unit
  penalty <- arm$l1 / unit + arm$l2
  closely <- list(thresh = 1e-18, maxit = 1e7)
  if ("control" %in% names(formals(glmnet::glmnet))) closely <- list(control = closely, cox.ties = "breslow")
  fit <- do.call(glmnet::glmnet, c(closely, list(
    x = cbind(Z, 0), y = y, family = arm$family, standardize = FALSE,
    alpha = 1 - arm$l2 / penalty, lambda = penalty / n * 2^(6:0)
  )))
  by_class <- sapply(c(fit$beta), function(beta) head(beta[, 7], -1)) * unit
  largest <- apply(matrix(by_class, ncol(Z)), 1, function(each) each[which.max(abs(each))])
  title <- "the LASSO"
  tolerance <- 1e-3
  if (arm$by_penalized) { # it goes on from glmnet's solution to a closer one
    largest <- unname(penalized::penalized(y, Z,
      lambda1 = arm$l1, lambda2 = arm$l2, startbeta = largest, epsilon = 1e-14, maxiter = 5000, trace = FALSE
    )@penalized)
    title <- "the Cox LASSO (penalized)"
    tolerance <- 1e-5
  }
  found <- setNames(list(given$features[arm$columns], largest), c("", paste0(arm$name, "_coef")))
  compare(title, lapply(found, `[`, !arm$has_twin), "markers", tolerance = tolerance)
}

# The default model of each feature, in base R. docs/univariate-tests.md gives its steps and their references.
#
#   Y          samples x features, on the scale that is tested, with NA for gaps; no feature is constant
#   X          the model matrix, of full rank
#   L          rows x columns of X: the hypothesis is that L %*% coefficients is zero
#   factors    a list of the factors whose levels may differ in spread
#   groupings  a list of the random intercepts, each nested in the next
#   limits     the detection limit of each value
#   absorbed   a list of the factors in X that are only adjusted for and have many levels
default_model <- function(Y, X, L, factors = list(), groupings = list(), limits = col_matrix(Y, apply(Y, 2, min, na.rm = TRUE)),
                          absorbed = list()) {
  rates <- random_gap_rates(Y - limits, factors)
  some <- seq(1, ncol(Y), by = 1 + ncol(Y) %/% 500)
  full <- consensus(Y[, some, drop = FALSE], X, factors, groupings, limits[, some, drop = FALSE], rates[some])
  clusters <- if (length(groupings)) groupings[[length(groupings)]] else seq_len(nrow(Y))
  abundances <- round(colMeans(Y, na.rm = TRUE) / max(abs(Y), na.rm = TRUE), 10)
  to_estimates <- L %*% qr.solve(full$W %*% X, diag(nrow(Y)))
  A <- qr.Q(qr(t(to_estimates))) # orthonormal contrasts of the whitened values
  sandwich <- sandwich_of(A, full, clusters)
  own <- fill_gaps(Y, limits, full, rates)

  # The score test: gaps and outliers are treated under the null hypothesis.
  null <- with_hat(full, full$H - tcrossprod(A))
  filled <- fill_gaps(Y, limits, null, rates, undetermined(Y, X, L))
  Z <- null$W %*% filled$values
  winsorised <- winsorise(Z, null, filled$lost_df, spared = Z - full$M %*% Z / pmax(diag(full$M), 1e-9))
  scores <- crossprod(A, winsorised)
  is_random <- 1 - gap_terms(own$z, col_matrix(Y, rates))$censored
  moved <- full$W %*% (is_random * (own$values - filled$values)) # a random gap adds no residual (Yates 1933)
  censored <- filled$censored * filled$lost_df / null$df # censored values vary too
  hidden <- pmin(censored, 8 * mean(censored)) * colSums(scores^2)
  n_random <- (1 - own$censored) * colSums(is.na(Y))
  known_df <- pmax(full$df - n_random, 1)
  pooled <- (colSums((full$M %*% (winsorised + moved))^2) + hidden) / known_df * (1 - n_random / nrow(Y))
  error <- error_variance(sandwich, scores, full$M %*% (Z + moved), pooled, full$df, abundances, hidden)
  df <- pmax(error$df * known_df / full$df, 1)
  p <- pf(error$explained / nrow(L) / error$variance, nrow(L), df, lower.tail = FALSE)
  if (nrow(L) > 1) return(list(p = p, q = p.adjust(p, "BH")))

  # The estimate: the same steps under the full model, with Huber's correction.
  Z <- full$W %*% own$values
  winsorised <- winsorise(Z, full, own$lost_df)
  slope <- pmax(colMeans(winsorised == Z), 0.5)
  squares <- colSums((full$M %*% winsorised)^2) * ((1 + ncol(X) / nrow(X) * (1 - slope) / slope) / slope)^2
  pooled <- squares / pmax(full$df - own$lost_df, 1)
  error <- error_variance(sandwich, scores, full$M %*% Z, pooled, full$df, abundances)
  se <- sqrt(error$variance * unscaled_variances(Y, X, absorbed, full, own, to_estimates))
  list(estimate = drop(to_estimates %*% winsorised), se = se, p = p, q = p.adjust(p, "BH"))
}

col_matrix <- function(like, by_column) matrix(by_column, nrow(like), ncol(like), byrow = TRUE)
members <- function(codes) outer(codes, unique(codes), "==") * 1
with_hat <- function(model, H) modifyList(model, list(H = H, M = diag(nrow(H)) - H, df = round(nrow(H) - sum(diag(H)))))

## The working covariance ----

# Generalised least squares: W whitens, and H and M give the fitted values and residuals of whitened values.
gls <- function(X, spreads, groupings = list(), ratios = numeric()) {
  W <- diag(1 / spreads)
  conditional <- spreads^2 # the variance of a sample, given its subject's others
  for (k in seq_along(groupings)) {
    Z <- members(groupings[[k]]) * drop(W %*% spreads)
    W <- W - Z %*% (t(Z) * (1 - 1 / sqrt(1 + ratios[k] * colSums(Z^2))) / colSums(Z^2)) %*% W
    if (k == 1) conditional <- conditional * drop(1 + ratios[1] / (1 + ratios[1] * (Z %*% colSums(Z) - 1)))
  }
  parts <- svd(W %*% X / col_matrix(X, sqrt(colSums(X^2))))
  with_hat(list(W = W, spreads = spreads, conditional = conditional), tcrossprod(parts$u[, parts$d > 1e-7, drop = FALSE]))
}

# The covariance that the features share: Henderson's variance ratios, and a variance for each level of a factor.
consensus <- function(Y, X, factors, groupings, limits, rates) {
  model <- gls(X, rep(1, nrow(Y)))
  variances <- matrix(1, nrow(Y), length(factors))
  ratios <- numeric(length(groupings))
  for (pass in 1:10) {
    before <- c(model$spreads, sqrt(1 + ratios))
    filled <- fill_gaps(Y, limits, model, rates)
    components <- matrix(0, length(groupings) + 1, ncol(Y))
    for (k in seq_len(nrow(components))) {
      fixed <- gls(do.call(cbind, c(list(X), lapply(head(tail(groupings, nrow(components) - k), 1), function(g) members(g) * model$spreads))), model$spreads)
      expected <- c(fixed$df, vapply(groupings[seq_len(k - 1)], function(g) sum((fixed$M %*% members(g))^2), 0))
      left <- colSums((fixed$M %*% fixed$W %*% filled$values)^2) - expected[-k] %*% components[seq_len(k - 1), , drop = FALSE]
      if (expected[k] > 1e-6) components[k, ] <- pmax(left, 0) / expected[k]
    }
    ratios <- pmin(apply(components / col_matrix(components, pmax(components[1, ], 1e-200)), 1, median)[-1], 1e4)
    model <- gls(X, model$spreads, groupings, ratios)
    squares <- (model$M %*% model$W %*% filled$values)^2
    sample_df <- diag(model$M) * filled$information
    standardised <- drop(squares %*% (colSums(sample_df) / colSums(squares)))
    for (k in seq_along(factors)) {
      df <- ave(rowMeans(sample_df), factors[[k]], FUN = sum)
      change <- ifelse(df > 1e-6, (ave(standardised, factors[[k]], FUN = sum) / df + 10 / variances[, k]) / (ncol(Y) + 10), 1)
      standardised <- standardised / change
      variances[, k] <- variances[, k] * change
    }
    model <- gls(X, sqrt(apply(cbind(1, variances), 1, prod)), groupings, ratios)
    if (max(abs(c(model$spreads, sqrt(1 + ratios)) / before - 1)) < 0.01) break
  }
  model
}

## Outliers ----

# Three steps of Huber's proposal 2, at two SDs. No value is drawn in beyond what `spared` holds for it.
winsorise <- function(Z, model, lost_df, spared = NA) {
  values <- Z
  for (consistency in c(1, rep(sqrt(pchisq(4, 3) + 8 * pnorm(-2)), 2))) {
    bound <- 2 * outer(sqrt(pmax(diag(model$M), 0)), sqrt(colSums((model$M %*% values)^2) / pmax(model$df - lost_df, 1))) / consistency
    fitted <- model$H %*% values
    values <- pmin(pmax(Z, pmin(fitted - bound, spared, na.rm = TRUE)), pmax(fitted + bound, spared, na.rm = TRUE))
  }
  values
}

## The moderated variance ----

# limma's fitFDist: the prior of variances that have `df` degrees of freedom.
prior_of <- function(x, df) {
  if (length(x) < 3) return(list(variance = 0, df = 0, most_df = Inf))
  x <- pmax(x, 1e-5 * median(x))
  bias <- function(df) digamma(df / 2) - log(df / 2)
  excess <- var(log(x)) - trigamma(df / 2)
  if (excess <= 0) return(list(variance = mean(x), df = 1e15, most_df = df * length(x)))
  prior_df <- uniroot(function(d) trigamma(d / 2) - excess, c(1 / excess, 4 / excess + 4), tol = 1e-12)$root
  list(variance = exp(mean(log(x)) - bias(df) + bias(prior_df)), df = prior_df, most_df = df * length(x))
}
squeeze <- function(x, df, prior = prior_of(x, df)) list(variance = (df * x + prior$df * prior$variance) / (df + prior$df), df = pmin(df + prior$df, prior$most_df))

# The sandwich estimator, corrected for leverage, with Satterthwaite's df for one contrast (Bell and McCaffrey 2002).
sandwich_of <- function(A, model, clusters) {
  k <- ncol(A)
  parts <- lapply(seq_len(k), function(a) members(clusters) * A[, a])
  over_parts <- function(f) Reduce(`+`, lapply(parts, f))
  shares <- over_parts(function(part) colSums(part^2))
  free <- over_parts(function(part) colSums((model$M %*% part)^2)) / pmax(shares, 1e-200)
  grams <- over_parts(function(part) rowSums(crossprod(part, A)^2))
  used <- free > 1e-6 & shares > 1e-12 * max(shares)
  weights <- ifelse(used, k / free / sum(shares[used]), 0)
  weighted <- do.call(cbind, lapply(parts, function(part) part * col_matrix(part, sqrt(weights))))
  half_variance <- sum(weights^2 * grams * (2 * free - 1)) + sum(crossprod(weighted, model$H %*% weighted)^2)
  list(covariance = function(residuals) crossprod(matrix(crossprod(weighted, residuals), ncol = k)),
       expectation = crossprod(matrix(model$M %*% weighted, ncol = k)), clustered = anyDuplicated(clusters) > 0,
       df = k * (k + 2) / (2 + sum(weights^2 * shares^2) / sum(weights^2 * grams)) / half_variance)
}

# Each feature's largest contrast (Scheffe 1953), under the shape of covariance that the features share (Tyler 1987).
largest_contrasts <- function(scores, covariances, expectation) {
  k <- nrow(scores)
  if (k == 1) return(list(explained = drop(scores^2), variance = unlist(covariances)))
  ridge <- diag(k) / 100
  shape <- expectation
  for (step in 1:3) {
    total <- Reduce(`+`, lapply(covariances, function(S) k * S / sum(S * solve(shape + ridge))), 10 * expectation)
    shape <- k * total / sum(diag(total))
  }
  root <- with(eigen(expectation + ridge, symmetric = TRUE), vectors %*% (sqrt(values) * t(vectors)))
  precision <- root %*% solve(shape + ridge, root)
  best <- precision %*% scores
  own <- vapply(seq_along(covariances), function(j) sum(best[, j] * covariances[[j]] %*% best[, j]), 0)
  unit <- k / sum(diag(precision))
  list(explained = unit * colSums(scores * best), variance = unit * own / colSums(best * shape %*% best))
}

# The residual variance times the sandwich's design effect, each moderated (Smyth 2004).
error_variance <- function(sandwich, scores, residuals, pooled, pooled_df, abundances, hidden = 0) {
  largest <- largest_contrasts(scores, apply(residuals, 2, sandwich$covariance, simplify = FALSE), sandwich$expectation)
  ranks <- rank(abundances) - (length(pooled) + 1) / 2 # the prior variance follows abundance, as with limma's trend
  slope <- sum(ranks * log(pmax(pooled, 1e-5 * median(pooled)))) / max(sum(ranks^2), 1)
  trend <- exp(ranks * slope * length(ranks) / (length(ranks) + 10))
  df <- sandwich$df
  other_df <- pooled_df - df
  if (other_df < 1e-6) return(with(squeeze(pooled / trend, pooled_df), list(explained = largest$explained, variance = trend * variance, df = df)))

  effects <- pmax((largest$variance * pooled_df + hidden) / (colSums(residuals^2) + hidden), 1e-9)
  rest <- max(1 - mean(effects) * df / pooled_df, other_df / pooled_df / 100)
  variance_df <- 1 / ((1 - rest)^2 / df + rest^2 / other_df)
  variance <- squeeze(pooled / trend, variance_df)
  effect_df <- 1 / (rest^2 * (1 / df + 1 / other_df))
  prior <- prior_of(effects, effect_df)
  stands_out <- p.adjust(pchisq(effect_df * effects / median(effects), effect_df, lower.tail = FALSE), "BH")
  prior_df <- stands_out * min(prior$df, min(max(30 * min(stands_out), 0.5), 5) * effect_df + 6)
  effect <- squeeze(effects, effect_df, list(variance = prior$variance, df = prior_df, most_df = Inf))
  covariance <- max(rest * ((1 - rest) / df - rest / other_df), 0) # the two estimates err together
  effect$variance <- effect$variance * (1 + 2 * covariance * (1 - variance_df / variance$df) * (1 - effect_df / effect$df))
  df <- 1 / (1 / variance$df + 1 / effect$df + 2 * covariance * sqrt(variance_df / variance$df * effect_df / effect$df))
  if (!sandwich$clustered) effect$variance <- pmax(effect$variance, min(median(effects), 1))
  list(explained = largest$explained, variance = trend * variance$variance * effect$variance, df = df)
}

## Gaps: each was lost at random or lies below the limit (Karpievitch et al. 2009) ----

# For a gap whose limit is z SDs above its mean: the chance that it is censored, and its expected depth in SDs.
gap_terms <- function(z, rate) {
  lost <- rate + (1 - rate) * pnorm(z)
  list(censored = (1 - rate) * pnorm(z) / lost, depth = (1 - rate) * dnorm(z) / lost)
}

# Each feature's rate of random gaps, from the heights of the values above their limits.
random_gap_rates <- function(heights, factors) {
  n <- nrow(heights)
  gaps <- colSums(is.na(heights))
  kept <- gaps >= 0 # more gaps than chance gives the other features are never random
  while (any(beyond <- kept & pbinom(gaps - 1, n, max(mean(gaps[kept]) / n, 0.003), lower.tail = FALSE) <= 1e-5)) kept <- kept & !beyond
  for (codes in factors) { # nor are gaps that gather in one level
    inside <- crossprod(members(codes), is.na(heights))
    totals <- col_matrix(inside, gaps)
    sizes <- colSums(members(codes))
    kept <- kept & !colSums(inside >= 0.75 * sizes & phyper(inside - 1, totals, n - totals, sizes, lower.tail = FALSE) < 5e-4)
  }
  used <- kept & gaps > 0 & apply(heights, 2, function(y) diff(range(y, na.rm = TRUE))) > 1e-9
  gaps <- gaps[used]
  mean <- seen_mean <- colMeans(heights, na.rm = TRUE)[used]
  variance <- seen_variance <- colMeans(heights^2, na.rm = TRUE)[used] - seen_mean^2
  rate <- sum(gaps) / (n * sum(kept)) / 2
  for (step in 1:30) {
    z <- pmax(-mean / sqrt(variance), -30)
    gap <- gap_terms(z, rate)
    deviations <- seen_variance + (seen_mean - mean)^2
    misfit <- (n - gaps) / 2 * (log(variance / seen_variance) + deviations / variance - 1)
    has_limit <- plogis(gaps * log1p((1 - rate) * pnorm(z) / rate) - misfit - log(n + 1))
    shift <- ((n - gaps) * (seen_mean - mean) - gaps * sqrt(variance) * gap$depth) / n
    variance <- ((n - gaps) * deviations + gaps * variance * (1 - z * gap$depth)) / n - shift^2
    mean <- mean + shift
    rate <- min(max(sum(gaps * (1 - gap$censored)) / (n * sum(kept)), 0.003), 0.2)
  }
  replace(numeric(ncol(heights)), used, 1 - has_limit * (1 - rate))
}

# The features whose observed values determine neither any part of the hypothesis nor the model without it.
undetermined <- function(Y, X, L) {
  without <- X %*% qr.Q(qr(t(L)), complete = TRUE)[, -seq_len(nrow(L)), drop = FALSE]
  rank_in <- function(matrix, seen) sum(svd(qr.Q(qr(matrix))[seen, , drop = FALSE])$d^2 > 1e-9)
  apply(!is.na(Y), 2, function(seen) !all(seen) && rank_in(without, seen) == rank_in(X, seen) && rank_in(without, seen) < ncol(without))
}

# Tobit regression by EM: each gap is put at its expectation under the model.
fill_gaps <- function(Y, limits, model, rates, bounded = logical(ncol(Y))) {
  filled <- list(values = Y, information = 1 + 0 * limits, z = 0 * limits, sd = numeric(ncol(Y)), censored = numeric(ncol(Y)))
  seen_sd <- apply(Y, 2, function(y) sqrt(mean((na.omit(y) - mean(y, na.rm = TRUE))^2)))
  seen_sd[!(seen_sd > 1e-12)] <- median(seen_sd[seen_sd > 1e-12])
  to_residuals <- model$M %*% model$W
  for (j in which(colSums(is.na(Y)) > 0)) {
    at <- is.na(Y[, j])
    y <- ifelse(at, mean(Y[!at, j]), Y[, j])
    information <- 1
    for (step in 1:100) {
      residuals <- to_residuals %*% y
      sd <- max(sqrt(sum(residuals^2) / max(model$df - sum(1 - information), 1)), seen_sd[j] / 20)
      spread <- sd * sqrt(model$conditional[at])
      mean <- (y - model$conditional * crossprod(model$W, residuals))[at]
      if (bounded[j]) mean <- pmax(mean, min(limits[, j]) - 2 * seen_sd[j])
      z <- pmax((limits[at, j] - mean) / spread, -30)
      gap <- gap_terms(z, rates[j])
      at_limit <- gap$censored * diag(model$H)[at] / 10 # keeps the estimates finite, like Firth's correction
      information <- (pmax(gap$depth * (z + gap$depth), 0) + at_limit) / (1 + at_limit)
      before <- y[at]
      y[at] <- (mean - spread * gap$depth + at_limit * limits[at, j]) / (1 + at_limit)
      if (all(abs(y[at] - before) <= 1e-3 * spread)) break
    }
    filled$values[, j] <- y
    filled$information[at, j] <- information
    filled$z[at, j] <- z
    filled$sd[j] <- sd
    filled$censored[j] <- mean(gap$censored)
  }
  c(filled, list(lost_df = colSums(1 - filled$information)))
}

# The variance of an estimate over the residual variance, from the observed information in Olsen's (1978) parameters.
# Gaps are taken to cost the effects of the absorbed factors nothing.
unscaled_variances <- function(Y, X, absorbed, model, filled, to_estimate) {
  levels <- do.call(cbind, lapply(absorbed, function(codes) members(codes) %*% contr.sum(length(unique(codes)))))
  n_absorbed <- if (is.null(levels)) 0 else qr(model$W %*% levels)$rank
  basis <- qr.Q(qr(model$W %*% cbind(levels, X)))[, seq(n_absorbed + 1, ncol(X)), drop = FALSE]
  contrast <- c(to_estimate %*% basis, 0)
  residuals <- model$M %*% model$W %*% filled$values
  vapply(seq_len(ncol(Y)), function(j) {
    seen <- !is.na(Y[, j])
    if (all(seen)) return(sum(to_estimate^2))
    olsen <- cbind(basis, ifelse(seen, residuals[, j] / filled$sd[j], filled$z[, j]))
    information <- crossprod(olsen * sqrt(filled$information[, j])) + diag(c(numeric(ncol(basis)), sum(seen)) + 1e-9)
    drop(contrast %*% solve(information, contrast, tol = 0))
  }, 0)
}

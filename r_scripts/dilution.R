# What each sample is divided by, in base R. docs/preprocessing.md gives the methods and their references.
#
#   X      samples x features, with NA for gaps
#   block  the `method`; the `base` of logs, or NULL for raw values; and what that method needs
dilutions <- function(X, block) {
  raw <- if (is.null(block$base)) X else block$base^X
  positive <- replace(raw, raw <= 0, NA)
  sizes <- switch(block$method,
    total = rowSums(raw, na.rm = TRUE),
    median = row_medians(positive),
    clr = return(exp(rowMeans(with_half_minimum(log(positive)), na.rm = TRUE))),
    pqn = median_quotients(raw, if (is.null(block$reference)) column_medians(raw) else block$reference),
    return(evident_dilutions(X, positive, block))
  )
  relative(sizes)
}

row_medians <- function(X) apply(X, 1, median, na.rm = TRUE)
column_medians <- function(X) apply(X, 2, median, na.rm = TRUE)
centred <- function(X) sweep(X, 2, column_medians(X))
or_zero <- function(x) replace(x, is.na(x), 0)
lowest <- function(X) apply(X, 2, function(x) if (all(is.na(x))) NA else min(x, na.rm = TRUE))
with_half_minimum <- function(logs) ifelse(is.na(logs), lowest(logs)[col(logs)] - log(2), logs)
relative <- function(sizes) ifelse(or_zero(sizes) > 0, sizes / median(sizes[sizes > 0], na.rm = TRUE), 1)

# Probabilistic quotient normalisation (Dieterle et al. 2006).
median_quotients <- function(raw, reference) {
  quotients <- sweep(raw, 2, replace(reference, reference <= 0, NA), "/")
  row_medians(replace(quotients, quotients <= 0, NA))
}

# PQN over the features in `block$steady`, with an allowance for gaps, and without those that follow the question.
evident_dilutions <- function(X, positive, block) {
  steady <- block$steady
  reference <- replace(column_medians(X), -steady, NA)
  if (!is.null(block$base)) reference <- block$base^reference
  levels <- log(relative(median_quotients(positive, reference)))
  if (block$has_gaps) levels <- allowing_for_gaps(log(positive), log(replace(reference, reference <= 0, NA)), levels)
  exp(levels + shift_without_changed(centred(log(positive[, steady, drop = FALSE]) - levels), block$reduced, block$full))
}

# The elimination of Kadota et al. (2012). `reduced` and `full` are model matrices without and with the question.
shift_without_changed <- function(ratios, reduced, full) {
  models <- list(qr(reduced), qr(full))
  df <- c(models[[2]]$rank - models[[1]]$rank, nrow(ratios) - models[[2]]$rank)
  level_of <- function(used) or_zero(row_medians(ratios[, used, drop = FALSE]))
  unchanged <- TRUE
  for (step in seq_len(if (all(df > 0)) 3 else 0)) {
    squares <- lapply(models, function(model) colSums(qr.resid(model, or_zero(ratios - level_of(unchanged)))^2))
    p <- pf((squares[[1]] / squares[[2]] - 1) * df[2] / df[1], df[1], df[2], lower.tail = FALSE)
    p[is.na(p)] <- 1
    unchanged <- p >= min(0.01, median(p))
  }
  level_of(unchanged) - level_of(TRUE)
}

# A gap is lost at random or lies below the limit, z SDs above its mean. `depth` is its expected distance below the mean.
gap_chance <- function(z, rate) rate + (1 - rate) * pnorm(z)
gap_depth <- function(z, rate) (1 - rate) * dnorm(z) / gap_chance(z, rate)

# Each feature's mean and SD, and the rate of random gaps, by the EM algorithm for censored normal values.
censored_fit <- function(values, limits) {
  gaps <- is.na(values)
  by_column <- function(x) x[col(values)]
  mean <- colMeans(values, na.rm = TRUE)
  squares <- colSums((values - by_column(mean))^2, na.rm = TRUE)
  sd <- sqrt(ifelse(squares > 1e-12, squares, NA) / colSums(!gaps))
  rate <- sum(gaps) / length(gaps) / 2
  for (step in seq_len(if (any(gaps)) 30 else 0)) {
    z <- pmax((limits - by_column(mean)) / by_column(sd), -30)
    depth <- gap_depth(z, rate)
    shift <- colMeans(ifelse(gaps, -by_column(sd) * depth, values - by_column(mean)))
    sd <- sqrt(colMeans(ifelse(gaps, by_column(sd)^2 * (1 - z * depth), (values - by_column(mean))^2)) - shift^2) + 0 * sd
    mean <- mean + shift
    rate <- sum(rate / gap_chance(z, rate)[gaps], na.rm = TRUE) / length(gaps)
  }
  list(mean = mean, sd = sd, rate = rate)
}

# The log dilutions, less what the gaps add to each sample's mean log quotient.
allowing_for_gaps <- function(logs, reference, plain) {
  limit <- lowest(logs)
  levels <- plain
  for (round in 1:3) {
    fit <- censored_fit(logs - levels, outer(-levels, limit, "+"))
    used <- which(!is.na(reference) & fit$sd > 0)
    quotients <- sweep(logs[, used, drop = FALSE], 2, reference[used])
    gaps <- is.na(quotients)
    by_column <- function(x) x[used][col(gaps)]
    levels <- plain
    offset <- plain - rowMeans(quotients, na.rm = TRUE)
    offset[is.na(offset)] <- mean(reference[used] - fit$mean[used]) # a row with only gaps
    for (step in 1:2) { # Newton's method
      expected <- outer(levels, fit$mean[used], "+")
      z <- pmax((by_column(limit) - expected) / by_column(fit$sd), -30)
      depth <- gap_depth(z, fit$rate)
      filled <- ifelse(gaps, expected - by_column(fit$sd) * depth - by_column(reference), quotients)
      information <- rowSums(ifelse(gaps, pmax(depth * (z + depth), 0), 1))
      levels <- levels + or_zero((offset + rowMeans(filled) - levels) * length(used) / pmax(information, 1))
    }
  }
  levels
}

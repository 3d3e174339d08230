## Partial correlations of all pairs, given the columns of `nuisance` ----
# For Spearman's method, those hold a natural spline of the ranks of each covariate that is a quantity.

given <- saved$correlations

# Gehan's ranks: the values that are surely lower, less those that are surely higher. A gap lies below its limit.
ranks <- function(y, limit) {
  if (!anyNA(y)) return(rank(y))
  upper <- ifelse(is.na(y), limit - 1e-12 * (abs(limit) + 1), y)
  (rank(upper, ties.method = "min") - 1) * (!is.na(y)) - (sum(!is.na(y)) - findInterval(upper, sort(y)))
}
sides <- lapply(given$sides, function(side) {
  scores <- side$values
  if (given$is_spearman) for (j in seq_len(ncol(scores))) scores[, j] <- ranks(scores[, j], side$limits[, j])
  left <- qr.resid(qr(given$nuisance), scores)
  left[, colSums(left^2) <= 1e-20 * colSums(scores^2)] <- NA
  centred <- scale(scores, scale = FALSE)
  list(left = left, features = side$features, skewness = side$has_gaps * colMeans(centred^3) / colMeans(centred^2)^1.5)
})
x <- sides[[1]]
y <- sides[[length(sides)]]
r <- cor(y$left, x$left)
pairs <- which(lower.tri(r) | length(sides) == 2, arr.ind = TRUE)
r <- r[pairs]
df <- if (length(given$df)) given$df else rep(nrow(x$left) - qr(given$nuisance)$rank - 1, length(r))

# Between two features with gaps, r has a long tail. The cube root of Wilson and Hilferty takes it out.
root <- sqrt(df + 1)
gamma <- sign(r) * x$skewness[pairs[, 2]] * y$skewness[pairs[, 1]] / root
symmetric <- (6 / gamma * ((1 + gamma * abs(r) * root / 2)^(1 / 3) - 1) + gamma / 6) / root
size <- ifelse(gamma * root > 1e-9, pmin(symmetric, abs(r)), abs(r))
p <- 2 * pt(-size * sqrt(df / (1 - size^2)), df)
q <- p.adjust(p, "BH")

found <- data.frame(feature = x$features[pairs[, 2]], other = y$features[pairs[, 1]], r, df, p, q, hit = !is.na(q) & q < given$level)
found <- head(found[order(p), ], 60000)
# Near 1, rounding error in r decides p.
compare("the correlations", found[c("feature", "other", "r")], "pairs")
found <- found[is.na(found$r) | abs(found$r) < 1 - 1e-8, ]
compare("the correlations", found[c("feature", "other", "p")], "pairs")
compare("the FDR", found[c("feature", "other", "q", "hit")], "pairs")

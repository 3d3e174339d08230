# 24 samples and 12 features, of which the first rises in cases and the second falls. Sorting would put "case" first.
set.seed(1)
ids <- sprintf("S%02d", 1:24)
sheet <- data.frame(
  group = factor(rep(c("control", "case"), 12), c("control", "case")),
  age = sample(30:70, 24),
  row.names = ids
)
peaks <- matrix(rlnorm(24 * 12, 10, 0.4), 24, dimnames = list(ids, sprintf("M%02d", 1:12)))
peaks[sheet$group == "case", 1:2] <- peaks[sheet$group == "case", 1:2] %*% diag(c(4, 1 / 4))
peaks[2, 10] <- NA

s <- study(peaks, sheet)
tests <- univariate_tests(s, "group")

compare_quickly <- function(study, ...) {
  compare_methods(study, ..., n_permutations = 0, n_bootstraps = 0, n_repeats = 1, n_folds = 3)
}

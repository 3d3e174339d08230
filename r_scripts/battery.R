# The univariate battery, one feature at a time, with R's own tests.
#
# X has samples in rows and NA for gaps; `case` is TRUE for the case group and FALSE for the reference.

ALPHA <- 0.05 # below this, Shapiro-Wilk rejects normality and Levene rejects equal variances
UNBALANCED <- 1.25 # the guarded routing prefers Welch's test when one group is larger by more than this
FEWEST <- 3 # with fewer observations in a group, a routing tests a feature on presence
FEWEST_GAPS <- 2 # a named test does so only if that group also has this many gaps
GUARD_FEATURES <- 20 # the typical variance ratio needs this many features
GUARD_RATIO <- 1.5 # from this ratio, balanced groups are guarded too

is_constant <- function(x) all(x == x[1])

shapiro_p <- function(x) if (is_constant(x) || length(x) < FEWEST || length(x) > 5000) NA_real_ else stats::shapiro.test(x)$p.value

t_p <- function(a, b, equal) {
  tryCatch(stats::t.test(b, a, var.equal = equal)$p.value, error = function(e) NA_real_) # "essentially constant"
}

# Every p-value that a routing may need for one feature.
feature_tests <- function(x, case, levene_center) {
  seen <- !is.na(x)
  a <- x[seen & !case]
  b <- x[seen & case]
  p <- c(
    n_reference = length(a), n_case = length(b), var_reference = stats::var(a), var_case = stats::var(b),
    difference = mean(b) - mean(a), shapiro_reference = NA, shapiro_case = NA, levene = NA,
    student = NA, welch = NA, "mann-whitney" = NA, fisher = NA
  )
  if (min(length(a), length(b)) < FEWEST) {
    counts <- matrix(c(length(a), sum(!case) - length(a), length(b), sum(case) - length(b)), 2)
    p["fisher"] <- stats::fisher.test(counts, conf.int = FALSE)$p.value
  }
  if (!length(a) || !length(b) || is_constant(x[seen])) return(p)
  p[c("shapiro_reference", "shapiro_case")] <- c(shapiro_p(a), shapiro_p(b))
  centre <- if (levene_center == "mean") mean else stats::median
  deviations <- abs(c(a - centre(a), b - centre(b)))
  if (diff(range(deviations)) > 1e-12 * max(deviations)) { # or else F is 0 / 0, and car reports rounding error
    # car warns of a perfect fit when the deviations vary only between groups, which the p-value already shows.
    p["levene"] <- suppressWarnings(car::leveneTest(x[seen], factor(case[seen]), center = centre))[1, "Pr(>F)"]
  }
  if (!is_constant(a) || !is_constant(b)) p[c("student", "welch")] <- c(t_p(a, b, TRUE), t_p(a, b, FALSE))
  exact <- max(length(a), length(b)) < 50 && !anyDuplicated(x[seen]) # the rule of R 4.5, whichever R runs this
  p["mann-whitney"] <- stats::wilcox.test(b, a, exact = exact)$p.value
  p
}

all_tests <- function(X, case, levene_center = "median") t(apply(X, 2, feature_tests, case, levene_center))

is_unbalanced <- function(m, n) pmax(m, n) > UNBALANCED * pmin(m, n)

# The guarded routing ("auto" here) raises each p-value to what it would be if the feature had the table's typical variance ratio.
guard <- function(found, by_ranks, p, unbalanced) {
  m <- p[, "n_reference"]
  n <- p[, "n_case"]
  usable <- pmin(m, n) >= FEWEST & p[, "var_reference"] > 0 & p[, "var_case"] > 0
  if (sum(usable) < GUARD_FEATURES) return(found)
  centred <- function(variance, count) variance / (1 - 2 / (9 * (count - 1)))^3 # its median is the true variance
  ratio <- exp(stats::median(log(centred(p[, "var_case"], n) / centred(p[, "var_reference"], m))[usable]))
  if (!unbalanced && max(ratio, 1 / ratio) < GUARD_RATIO) return(found)
  pooled <- ((m - 1) * p[, "var_reference"] + (n - 1) * p[, "var_case"] / ratio) / (m + n - 2)
  of_means <- 2 * stats::pt(-abs(p[, "difference"]) / sqrt(pooled * (1 / m + ratio / n)), pmax(m + n - 2, 1))
  inflation <- (3 + 6 / pi * ((n - 1) * asin(1 / (1 + ratio)) + (m - 1) * asin(ratio / (1 + ratio)))) / (m + n + 1)
  of_ranks <- 2 * stats::pnorm(stats::qnorm(found / 2) / sqrt(inflation))
  ifelse(pmin(m, n) < FEWEST, found, pmax(found, ifelse(by_ranks, of_ranks, of_means)))
}

# Pick each feature's test from the result of all_tests, and adjust by Benjamini and Hochberg.
route <- function(p, case, test) {
  passes <- function(name) !is.na(p[, name]) & p[, name] >= ALPHA
  unbalanced <- is_unbalanced(sum(case), sum(!case))
  lacks <- function(n, size) n < FEWEST & (test %in% c("tree", "auto") | size - n >= FEWEST_GAPS)
  sparse <- lacks(p[, "n_reference"], sum(!case)) | lacks(p[, "n_case"], sum(case))
  chosen <- rep(test, nrow(p))
  if (test %in% c("tree", "auto")) {
    pooled <- passes("levene") & (test == "tree" | !(unbalanced | is_unbalanced(p[, "n_reference"], p[, "n_case"])))
    normal <- passes("shapiro_reference") & passes("shapiro_case")
    chosen <- ifelse(normal, ifelse(pooled, "student", "welch"), "mann-whitney")
  }
  chosen[sparse] <- "fisher"
  found <- p[cbind(seq_len(nrow(p)), match(chosen, colnames(p)))]
  if (test == "auto") found <- guard(found, chosen == "mann-whitney", p, unbalanced)
  chosen[!sparse & is.na(p[, "mann-whitney"])] <- "constant"
  routing <- function(name) ifelse(sparse, NA_real_, p[, name])
  list(
    test = chosen, p = found, q = stats::p.adjust(found, "BH"), p_shapiro_reference = routing("shapiro_reference"),
    p_shapiro_case = routing("shapiro_case"), p_levene = routing("levene")
  )
}

battery <- function(X, case, test = "tree", levene_center = "median") {
  route(all_tests(X, case, levene_center), case, test)
}

paired_test <- function(a, b) {
  d <- stats::na.omit(b - a)
  if (length(d) < FEWEST) {
    changed <- c(sum(is.na(a) & !is.na(b)), sum(!is.na(a) & is.na(b)))
    return(list("mcnemar", if (sum(changed)) stats::binom.test(changed)$p.value else 1))
  }
  if (all(d == 0)) return(list("constant", NA_real_))
  if (isTRUE(shapiro_p(d) >= ALPHA)) return(list("paired-t", stats::t.test(d)$p.value))
  exact <- length(d) < 50 && all(d != 0) && !anyDuplicated(abs(d))
  list("signed-rank", stats::wilcox.test(d, exact = exact)$p.value)
}

# The battery for two conditions, where a row of `reference` and the same row of `case` are one subject.
paired_battery <- function(reference, case) {
  found <- lapply(seq_len(ncol(case)), function(j) paired_test(reference[, j], case[, j]))
  p <- vapply(found, `[[`, 0, 2)
  list(test = vapply(found, `[[`, "", 1), p = p, q = stats::p.adjust(p, "BH"))
}

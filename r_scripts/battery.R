# The univariate battery, one feature at a time, with R's own tests.
#
# X has samples in rows and NA for gaps; `case` is TRUE for the case group and FALSE for the reference.

ALPHA <- 0.05 # below this, Shapiro-Wilk rejects normality and Levene rejects equal variances
UNBALANCED <- 1.25 # the default routing prefers Welch's test when one group is larger by more than this
FEWEST <- 3 # with fewer observations in a group, a feature is tested on presence

is_constant <- function(x) stats::sd(x) <= 1e-12 * abs(mean(x))

shapiro_p <- function(x) if (is_constant(x) || length(x) > 5000) NA_real_ else stats::shapiro.test(x)$p.value

t_p <- function(a, b, equal) {
  if (is_constant(a) && is_constant(b)) NA_real_ else stats::t.test(b, a, var.equal = equal)$p.value
}

# Every p-value that a routing may need for one feature.
feature_tests <- function(x, case, levene_center) {
  seen <- !is.na(x)
  a <- x[seen & !case]
  b <- x[seen & case]
  p <- c(
    n_reference = length(a), n_case = length(b), shapiro_reference = NA, shapiro_case = NA, levene = NA,
    student = NA, welch = NA, "mann-whitney" = NA, fisher = NA
  )
  if (min(length(a), length(b)) < FEWEST) {
    counts <- matrix(c(length(a), sum(!case) - length(a), length(b), sum(case) - length(b)), 2)
    p["fisher"] <- stats::fisher.test(counts, conf.int = FALSE)$p.value
    return(p)
  }
  if (is_constant(x[seen])) return(p)
  p[c("shapiro_reference", "shapiro_case")] <- c(shapiro_p(a), shapiro_p(b))
  centre <- if (levene_center == "mean") mean else stats::median
  # car warns of a perfect fit when the deviations do not vary, which the p-value already shows.
  p["levene"] <- suppressWarnings(car::leveneTest(x[seen], factor(case[seen]), center = centre))[1, "Pr(>F)"]
  p[c("student", "welch")] <- c(t_p(a, b, TRUE), t_p(a, b, FALSE))
  exact <- max(length(a), length(b)) < 50 && !anyDuplicated(x[seen]) # the rule of R 4.5, whichever R runs this
  p["mann-whitney"] <- stats::wilcox.test(b, a, exact = exact)$p.value
  p
}

all_tests <- function(X, case, levene_center = "median") t(apply(X, 2, feature_tests, case, levene_center))

# Pick each feature's test from the result of all_tests, and adjust by Benjamini and Hochberg.
route <- function(p, test) {
  passes <- function(name) !is.na(p[, name]) & p[, name] >= ALPHA
  larger <- pmax(p[, "n_reference"], p[, "n_case"])
  smaller <- pmin(p[, "n_reference"], p[, "n_case"])
  chosen <- rep(test, nrow(p))
  if (test %in% c("tree", "auto")) {
    pooled <- passes("levene") & (test == "tree" | larger <= UNBALANCED * smaller)
    normal <- passes("shapiro_reference") & passes("shapiro_case")
    chosen <- ifelse(normal, ifelse(pooled, "student", "welch"), "mann-whitney")
  }
  chosen[smaller < FEWEST] <- "fisher"
  found <- p[cbind(seq_len(nrow(p)), match(chosen, colnames(p)))]
  chosen[smaller >= FEWEST & is.na(p[, "mann-whitney"])] <- "constant"
  list(
    test = chosen, p = found, q = stats::p.adjust(found, "BH"), p_shapiro_reference = p[, "shapiro_reference"],
    p_shapiro_case = p[, "shapiro_case"], p_levene = p[, "levene"]
  )
}

battery <- function(X, case, test = "tree", levene_center = "median") route(all_tests(X, case, levene_center), test)

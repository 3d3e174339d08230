# The univariate battery, one feature at a time, with R's own tests.
#
# X has samples in rows and NA for gaps; `case` is TRUE for the case group and FALSE for the reference.

ALPHA <- 0.05 # below this, Shapiro-Wilk rejects normality and Levene rejects equal variances
FEWEST <- 3 # with fewer observations in a group, a routing tests a feature on presence
FEWEST_GAPS <- 2 # a named test does so only if that group also has this many gaps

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
    n_reference = length(a), n_case = length(b), shapiro_reference = NA, shapiro_case = NA, levene = NA,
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

# Pick each feature's test from the result of all_tests, and adjust by Benjamini and Hochberg.
route <- function(p, case, test) {
  passes <- function(name) !is.na(p[, name]) & p[, name] >= ALPHA
  lacks <- function(n, size) n < FEWEST & (test == "tree" | size - n >= FEWEST_GAPS)
  sparse <- lacks(p[, "n_reference"], sum(!case)) | lacks(p[, "n_case"], sum(case))
  chosen <- rep(test, nrow(p))
  if (test == "tree") {
    normal <- passes("shapiro_reference") & passes("shapiro_case")
    chosen <- ifelse(normal, ifelse(passes("levene"), "student", "welch"), "mann-whitney")
  }
  chosen[sparse] <- "fisher"
  found <- p[cbind(seq_len(nrow(p)), match(chosen, colnames(p)))]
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

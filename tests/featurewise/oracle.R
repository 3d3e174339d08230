# R's own tests, one feature at a time, for the designs beyond two independent groups.

by_feature <- function(X, test) apply(X, 2, function(x) suppressWarnings(test(x)))

# logistf loads formula.tools, whose as.character method for formulas breaks oneway.test.
oneway.test <- stats::oneway.test
environment(oneway.test) <- list2env(list(as.character = as.character.default), parent = asNamespace("stats"))

many_groups <- function(X, g) {
  g <- factor(g)
  list(
    anova = by_feature(X, function(x) oneway.test(x ~ g, var.equal = TRUE)$p.value),
    welch_anova = by_feature(X, function(x) oneway.test(x ~ g)$p.value),
    kruskal_wallis = by_feature(X, function(x) kruskal.test(x, g)$p.value),
    levene = by_feature(X, function(x) car::leveneTest(x, g)[1, "Pr(>F)"]),
    shapiro = by_feature(X, function(x) min(tapply(x, g, function(v) shapiro.test(v)$p.value))),
    presence = by_feature(X, function(x) if (anyNA(x)) fisher.test(table(g, is.na(x)))$p.value else NA_real_)
  )
}

pairwise <- function(x, g, test) {
  found <- switch(test,
    "anova" = pairwise.t.test(x, g, pool.sd = FALSE, var.equal = TRUE),
    "welch-anova" = pairwise.t.test(x, g, pool.sd = FALSE),
    "kruskal-wallis" = pairwise.wilcox.test(x, g)
  )$p.value
  found[lower.tri(found, diag = TRUE)]
}

paired <- function(A, B) {
  each <- function(test) sapply(seq_len(ncol(A)), function(j) suppressWarnings(test(B[, j], A[, j], paired = TRUE))$p.value)
  list(paired_t = each(t.test), signed_rank = each(wilcox.test))
}

friedman <- function(X, k) by_feature(X, function(x) friedman.test(matrix(x, ncol = k))$p.value)

linear <- function(X, g, age, site) {
  fit <- function(x) lm(x ~ age + factor(site) + factor(g))
  list(
    p = by_feature(X, function(x) anova(fit(x))["factor(g)", "Pr(>F)"]),
    coef = by_feature(X, function(x) unname(tail(coef(fit(x)), 1)))
  )
}

# Each group's own residual variance, with Satterthwaite's degrees of freedom.
linear_welch <- function(X, g, age, site) {
  by_feature(X, function(x) {
    fit <- lm(x ~ age + factor(site) + factor(g))
    D <- model.matrix(fit)
    group <- g[!is.na(x)]
    df <- tapply(1 - hatvalues(fit), group, sum)
    parts <- tapply(solve(crossprod(D), t(D))[ncol(D), ]^2, group, sum) * tapply(resid(fit)^2, group, sum) / df
    2 * pt(-abs(unname(tail(coef(fit), 1))) / sqrt(sum(parts)), sum(parts)^2 / sum(parts^2 / df))
  })
}

power <- function(n, d) power.t.test(n, d, strict = TRUE)$power

# The coefficient of the last column of D, with each feature's gaps below its lowest value.
censored <- function(X, D) {
  fits <- lapply(seq_len(ncol(X)), function(j) {
    y <- survival::Surv(ifelse(is.na(X[, j]), min(X[, j], na.rm = TRUE), X[, j]), !is.na(X[, j]), type = "left")
    survival::survreg(y ~ 0 + D, dist = "gaussian", control = survival::survreg.control(rel.tolerance = 1e-12))
  })
  last <- ncol(D)
  list(
    estimate = sapply(fits, function(fit) unname(coef(fit)[last])),
    se = sapply(fits, function(fit) sqrt(vcov(fit)[last, last])),
    sd = sapply(fits, function(fit) fit$scale)
  )
}

mixed <- function(X, g, period, who) {
  exact <- lme4::lmerControl(optCtrl = list(xtol_abs = 1e-10, ftol_abs = 1e-12))
  fits <- lapply(seq_len(ncol(X)), function(j) {
    lmerTest::lmer(x ~ period + g + (1 | who), data.frame(x = X[, j], period, g = factor(g), who), control = exact)
  })
  list(
    p = sapply(fits, function(fit) anova(fit)["g", "Pr(>F)"]),
    coef = sapply(fits, function(fit) unname(tail(lme4::fixef(fit), 1)))
  )
}

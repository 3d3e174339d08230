## Each feature's own test ----
# A row of `observed` is a subject in a group; repeats have been averaged.

given <- saved$named_tests
group <- factor(given$group)
subject <- factor(given$subject)
covariates <- given$covariates

named_test <- function(y, test) {
  by_visit <- tapply(y, list(subject, group), identity)
  whole <- by_visit[complete.cases(by_visit), , drop = FALSE]
  change <- whole[, 2] - whole[, 1]
  seen <- tapply(!is.na(y), list(subject, group), identity)
  is_exact <- function(x, n) max(n) < 50 && !anyDuplicated(na.omit(x))
  switch(test,
    student = t.test(y ~ group, var.equal = TRUE)$p.value,
    anova = anova(lm(y ~ group))["group", "Pr(>F)"],
    welch = t.test(y ~ group)$p.value,
    "welch-anova" = oneway.test(quote(y ~ group), data.frame(y, group))$p.value, # logistf, once loaded, breaks a plain formula here
    "mann-whitney" = wilcox.test(y ~ group, exact = is_exact(y, table(group[!is.na(y)])))$p.value,
    "kruskal-wallis" = kruskal.test(y ~ group)$p.value,
    "paired-t" = t.test(change)$p.value,
    "signed-rank" = wilcox.test(change, exact = is_exact(c(0, abs(change)), length(change)))$p.value,
    friedman = friedman.test(whole)$p.value,
    fisher = {
      counts <- table(factor(is.na(y), c(FALSE, TRUE)), group)
      too_many_tables <- prod(head(colSums(counts), -1) + 1) > 2e6
      if (too_many_tables) suppressWarnings(chisq.test(counts))$p.value else fisher.test(counts, workspace = 2e7)$p.value
    },
    mcnemar = {
      gained <- table(factor(seen[, 2] - seen[, 1], c(-1, 1)))
      if (sum(gained)) binom.test(gained)$p.value else 1
    },
    "linear-model" = anova(lm(y ~ covariates + group))["group", "Pr(>F)"]
  )
}

tests <- data.frame(hypothesis = 1, feature = given$features)
tests$p <- vapply(seq_along(given$test), function(j) named_test(given$observed[, j], given$test[j]), 0)
if (nlevels(group) == 2) {
  tests$mean_reference <- colMeans(given$observed[group == levels(group)[1], , drop = FALSE], na.rm = TRUE)
  tests$mean_case <- colMeans(given$observed[group == levels(group)[2], , drop = FALSE], na.rm = TRUE)
}
compare_tests("the named tests", tests, given$tables)

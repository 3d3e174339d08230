test_that("a table is a plain data frame with its keys, and the first level is the reference", {
  welch <- univariate_tests(s, "group", test = "welch")
  expect_identical(class(welch), "data.frame")
  expect_identical(welch$feature, colnames(peaks))
  expect_equal(welch$p, unname(apply(peaks, 2, function(x) t.test(x ~ sheet$group)$p.value)))
  expect_identical(sign(tests$log2_fold_change[1:2]), c(1, -1))
})

test_that("a formula gives lm's coefficients, with their terms and features", {
  fit <- fit_features(s, ~ group + age, moderate = FALSE)
  rows <- fit$coefficients[fit$coefficients$feature == "M01", ]
  expected <- coef(lm(log2(peaks[, "M01"]) ~ group + age, sheet))
  expect_equal(setNames(rows$estimate, rows$coefficient)[names(expected)], expected)
  expect_setequal(fit$hits$feature[fit$hits$term == "group"], c("M01", "M02"))
  expect_identical(names(fit$contrasts("group"))[1:2], c("contrast", "feature"))
  expect_identical(as.data.frame(fit), fit$terms)
  expect_output(print(summary(fit)), "M01")
})

test_that("a one-sided formula names columns", {
  adjusted <- univariate_tests(s, "group", covariates = ~age)
  expect_identical(adjusted$p, univariate_tests(s, "group", covariates = "age")$p)
})

test_that("a sorted table still knows its data", {
  sets <- list(planted = c("M01", "M02", "M03"), rest = sprintf("M%02d", 4:9))
  sorted <- enrich(tests[order(-tests$p), ], sets, n_permutations = 99)
  expect_identical(sorted$p, enrich(tests, sets, n_permutations = 99)$p)
  expect_setequal(sorted$set, names(sets))
})

test_that("correlations are cor's, with both features as keys", {
  pairs <- correlate(s, n_permutations = 0)$table
  expected <- cor(peaks[, "M01"], peaks[, "M02"], method = "spearman")
  expect_equal(pairs$r[pairs$feature == "M01" & pairs$other == "M02"], expected)
})

test_that("tables are pooled", {
  halves <- lapply(list(paris = 1:12, oslo = 13:24), function(rows) univariate_tests(subset(s, rows), "group"))
  pooled <- meta_analyse(halves, standardise = FALSE)
  first <- pooled$cohorts[pooled$cohorts$compound == "M01", ]
  expect_identical(first$estimate[first$cohort == "oslo"], halves$oslo$estimate[1])
  expect_identical(as.data.frame(pooled), pooled$table)
})

test_that("a model takes 1 for 1L, is fitted as a copy, and predicts by name", {
  logs <- log2(peaks[, -10])
  model <- PCA(n_components = 2)
  fitted <- model$fit(logs)
  expected <- prcomp(logs, scale. = TRUE)$x[, 1:2]
  expect_equal(abs(predict(fitted, logs[, 11:1])), abs(`colnames<-`(expected, NULL)))
  expect_error(model$scores_, class = "metabostat_input_error")
  expect_setequal(names(sort(-OPLSDA(1)$fit(logs, sheet$group)$vip_))[1:2], c("M01", "M02"))
})

test_that("a comparison prints, predicts, draws and survives saveRDS", {
  result <- compare_quickly(s, "group", arms = "ridge")
  expect_identical(result$summary$method, "ridge")
  expect_output(print(result), "ridge")
  path <- tempfile()
  saveRDS(result, path)
  restored <- readRDS(path)
  expect_identical(predict(restored, s, method = "ridge"), setNames(as.character(sheet$group), ids))

  pdf(path)
  plot(restored, "roc")
  dev.off()
  expect_length(grepRaw("/Subtype /Image", readBin(path, "raw", file.size(path))), 1)
  expect_error(plot(restored, "none"), "roc", class = "metabostat_input_error")

  saveRDS(result, path)
  older <- readRDS(path)
  attr(older, "python")$version <- "0.0.1"
  expect_identical(older$summary, result$summary)
  expect_error(plot(older), "0.0.1", class = "metabostat_input_error")
})

test_that("an R function is an arm, with the variables and functions that it names", {
  chosen <- "M01"
  design <- function(x) cbind(1, x[, chosen])
  arm <- r_regressor(
    fit = function(x, y) qr.solve(design(x), y),
    predict = function(model, x) design(x) %*% model,
    selected = function(model) chosen
  )
  logs <- log2(peaks[, 1:3])
  expect_equal(predict(arm$fit(logs, sheet$age), logs), fitted(lm(sheet$age ~ logs[, "M01"])), ignore_attr = TRUE)
  result <- compare_quickly(s, outcome = "age", arms = list(mine = arm))
  expect_identical(result$selected$feature[result$selected$mine], "M01")
})

test_that("calls that start a second R work from inside R", {
  in_r <- fit_features(s, ~group, engine = "r")
  expected <- anova(lm(log2(peaks[, "M01"]) ~ sheet$group))[1, "Pr(>F)"]
  expect_equal(log(in_r$terms$p[in_r$terms$feature == "M01"]), log(expected))
  expect_true(crosscheck(tests)$passed)
})

test_that("mistakes and doubts are conditions, in the library's words", {
  expect_error(univariate_tests(s, "grp"), "^The group column \"grp\" is not", class = "metabostat_input_error")
  expect_error(univariate_tests(s, "group", fbr = 0.1), "fbr.*fdr", class = "metabostat_error")
  expect_error(compare_methods(s, "group", arms = list(a = lm)), "r_classifier", class = "metabostat_input_error")
  expect_error(study("peaks.csv"), "read_study", class = "metabostat_input_error")
  expect_warning(study(peaks, sheet[-1, ]), "^In the table but not in the sample sheet", class = "metabostat_warning")
})

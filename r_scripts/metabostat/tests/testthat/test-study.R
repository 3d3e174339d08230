test_that("a study keeps every value, gap, name and level", {
  expect_identical(s$intensities, peaks)
  expect_identical(s$samples$group, sheet$group)
  expect_identical(dim(s), c(24L, 12L))
  expect_output(print(s), "24 samples")
})

test_that("a matrix, a data frame and shuffled tibbles are one study", {
  expect_identical(c(univariate_tests(study(as.data.frame(peaks), sheet), "group")), c(tests))
  table <- tibble::as_tibble(peaks, rownames = "id")
  labels <- tibble::as_tibble(sheet, rownames = "id")[24:1, ]
  expect_true(all.equal(univariate_tests(study(table, labels), "group"), tests, tolerance = 0))
})

test_that("numbers serve as IDs, and are not a feature", {
  made <- study(data.frame(id = 100000 + 0:23, peaks, row.names = NULL), data.frame(id = 100000 + 23:0, age = 24:1))
  expect_identical(colnames(made$intensities), colnames(peaks))
  expect_identical(made$samples[c("100000", "100023"), "age"], c(1L, 24L))
})

test_that("a table without IDs goes by position, unless that is in doubt", {
  expect_identical(rownames(study(unname(peaks), sheet)$intensities), ids)
  numbered <- data.frame(sheet, row.names = NULL)
  expect_identical(study(unname(peaks), numbered)$samples$age, sheet$age)
  expect_error(study(unname(peaks), numbered[24:1, ]), "sorted", class = "metabostat_input_error")
  expect_error(study(unname(peaks), sheet[-1, ]), "24 rows.*23 rows", class = "metabostat_input_error")
})

test_that("text stays text, and the word NA is no gap", {
  names <- c("NA", "\u03b2-alanine", "PC(16:0/18:1)", "stop('no')")
  table <- `colnames<-`(peaks[, 1:4], names)
  made <- study(table, cbind(sheet, site = c("NA", NA)), data.frame(name = rev(names), mz = 4:1))
  expect_identical(univariate_tests(made, "group")$feature, names)
  expect_identical(made$samples$site[1:2], c("NA", NA))
  expect_identical(made$features$mz, 1:4)
})

test_that("later calls see what was changed in R", {
  changed <- s
  changed$samples$group <- relevel(changed$samples$group, "case")
  expect_equal(univariate_tests(changed, "group")$log2_fold_change, -tests$log2_fold_change)
  changed$intensities[, "M01"] <- peaks[, "M04"]
  p <- univariate_tests(changed, "group", test = "welch")$p
  expect_identical(p[1], p[4])
})

test_that("subset takes conditions on the sheets", {
  expect_identical(subset(s, age > 50, "M01")$intensities, peaks[sheet$age > 50, 1, drop = FALSE])
})

test_that("files are read", {
  path <- tempfile(fileext = ".csv")
  write.csv(peaks, path)
  expect_equal(read_study(path, sheet)$intensities, peaks)
})

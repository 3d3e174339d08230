# Use metabostat from R, through reticulate. Name the Python that has metabostat:
#
#   RETICULATE_PYTHON=.venv/bin/python .venv/bin/Rscript examples/metabostat_from_r.R

# reticulate converts text columns and row names only if pandas keeps them as plain Python strings.
reticulate::import("pandas")$set_option("future.infer_string", FALSE)
ms <- reticulate::import("metabostat")

# Tables as an R user has them: samples in rows, with their IDs as row names.
set.seed(1)
ids <- sprintf("S%02d", 1:40)
samples <- data.frame(group = factor(rep(c("control", "case"), each = 20), c("control", "case")), row.names = ids)
peaks <- matrix(rlnorm(40 * 30, 10, 0.5), 40, dimnames = list(ids, sprintf("M%02d", 1:30)))
peaks[samples$group == "case", 1:3] <- 3 * peaks[samples$group == "case", 1:3]
peaks[2, 10] <- NaN # a gap; NA works too, but numpy warns about it

# Send data frames, since a matrix would lose its names. DataFrames come back as data frames.
study <- ms$Study(as.data.frame(peaks), samples)
tests <- ms$univariate_tests(study, group = "group", test = "welch")
print(head(tests[order(tests$q), c("test", "p", "q", "log2_fold_change")], 5))

# Counts must be integers: 1L, not 1.
model <- ms$OPLSDA(n_orthogonal = 1L)$fit(as.data.frame(log2(peaks)), samples$group)
top <- names(sort(model$vip_, decreasing = TRUE))[1:3]
cat("Highest VIP:", sort(top), "\n")

in_r <- apply(peaks, 2, function(x) t.test(x ~ samples$group)$p.value)
cat("Same p-values as t.test:", all.equal(tests[names(in_r), "p"], unname(in_r)), "\n")

## The false discovery rate, within each hypothesis ----

given <- saved$fdr
tests <- with(given, data.frame(hypothesis = c(col(p)), feature = features[row(p)], p = c(p)))
tests$q <- ave(tests$p, tests$hypothesis, FUN = function(p) p.adjust(p, "BH"))
tests$hit <- !is.na(tests$q) & tests$q < given$level
compare_tests("the FDR", tests, given$tables)
if (length(given$terms)) {
  n_hits <- tapply(tests$hit, tests$hypothesis, sum)[seq_along(given$terms)]
  compare("the FDR", list(given$terms, n_hits = n_hits, n_markers = n_hits), "summary")
}

## The verdict ----

if (length(checks)) print(checks[c("step", "table", "column", "rows", "difference")], digits = 2, row.names = FALSE)
writeLines(c("", strwrap(saved$account, exdent = 2), ""))
if (!length(checks)) stop("Nothing could be compared.", call. = FALSE)
cat("Largest difference:", format(max(checks$difference), digits = 2), "\n")
first <- head(checks[checks$difference > checks$tolerance, ], 1)
if (nrow(first)) {
  stop(sprintf('The first step that differs is %s: "%s" in %s, at "%s".', first$step, first$column, first$table, first$at),
       call. = FALSE)
}

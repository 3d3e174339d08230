## The verdict ----

parts <- paste(checks$step, checks$table)
for (name in unique(parts)) with(checks[parts == name, ], cat(sprintf(
  "%-28s %-16s %6d rows  %7.1e  %s\n",
  step[1], table[1], max(tapply(rows, column, sum)), max(difference), toString(unique(column))
)))
writeLines(c("", strwrap(saved$account, exdent = 2), ""))
if (!length(checks)) stop("Nothing could be compared.", call. = FALSE)
cat("Largest difference:", format(max(checks$difference), digits = 2), "\n")
first <- head(checks[checks$difference > checks$tolerance, ], 1)
if (nrow(first)) {
  stop(sprintf('The first step that differs is %s: "%s" in %s, at "%s".', first$step, first$column, first$table, first$at),
       call. = FALSE)
}

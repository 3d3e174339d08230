## Are the other numbers in these tables still as they were saved? ----

for (table in saved$unchanged$tables) {
  now <- read_table(table$name)
  for (k in seq_along(table$columns)) {
    then <- table$sorted[[k]]
    values <- sort(as_numbers(now[[table$columns[k]]]))
    each <- if (length(values) == length(then)) differences(then, values, is_p = FALSE) else Inf
    if (any(each > 1e-6)) {
      checks <- rbind(checks, data.frame(step = "the saved numbers", table = table$name, column = table$columns[k], is_p = FALSE,
                                         rows = length(values), difference = max(each), tolerance = 1e-6, at = "some row"))
    }
  }
}

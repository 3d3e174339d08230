## Comparing ----

# A saved table, as text. A leading apostrophe only keeps a spreadsheet from taking a name for a formula.
read_table <- function(name) {
  cells <- read.csv(file.path("tables", paste0(name, ".csv")), header = FALSE, colClasses = "character",
                    na.strings = character(), encoding = "UTF-8")
  cells <- lapply(cells, sub, pattern = "^'", replacement = "")
  setNames(lapply(cells, `[`, -1), vapply(cells, `[`, "", 1))
}

as_numbers <- function(x) suppressWarnings(ifelse(is.na(as.numeric(x)), as.logical(x), as.numeric(x)))

# Relative to R's value, or to a tenth of a typical one. P-values are compared as logarithms.
differences <- function(found, reported, is_p) {
  if (is_p) {
    found <- log(pmax(found, 1e-280))
    reported <- log(pmax(reported, 1e-280))
  }
  smallest <- if (is_p) 1 else max(mean(abs(found[is.finite(found) & found != 0])) / 10, 1e-12, na.rm = TRUE)
  difference <- ifelse(found == reported, 0, abs(found - reported) / pmax(abs(found), smallest))
  replace(difference, is.na(difference), ifelse(is.na(found) & is.na(reported), 0, Inf)[is.na(difference)])
}

# The text columns of `found` name its rows, as the first columns of the table do. Its other columns are compared.
checks <- NULL
compare <- function(step, found, name, tolerance = 1e-6, table = read_table(name)) {
  keys <- which(vapply(found, is.character, NA))
  labels <- do.call(paste, c(unname(table[keys]), sep = " / "))
  rows <- match(labels, do.call(paste, c(unname(found[keys]), sep = " / ")))
  shared <- which(!is.na(rows))
  for (column in if (length(shared)) intersect(names(found)[-keys], names(table))) {
    is_p <- grepl("^[pq]($|_)", column)
    each <- differences(c(found[[column]])[rows[shared]], as_numbers(table[[column]][shared]), is_p)
    checks <<- rbind(checks, data.frame(step, table = name, column, is_p, rows = length(shared), difference = max(each),
                                        tolerance, at = labels[shared][which.max(each)]))
  }
}

# `tests` has a row for each hypothesis and feature. Each of the `tables` reports some of the hypotheses.
compare_tests <- function(step, tests, tables, tolerance = 1e-6) {
  for (table in tables) {
    rows <- tests[tests$hypothesis %in% table$hypotheses, ]
    if (length(table$terms)) rows <- cbind(term = table$terms[match(rows$hypothesis, table$hypotheses)], rows)
    compare(step, rows[names(rows) != "hypothesis"], table$name, tolerance)
  }
}

# Surv as the outcome of a comparison or a panel.

# The study and the outcome as Python takes them. `written` is the code of `outcome`, which is run only if need be.
with_outcome <- function(study, outcome, written, caller) {
  if (inherits(study, "SummarizedExperiment")) study <- metabostat::study(study)
  if (is.call(written) && deparse1(written[[1]]) %in% c("Surv", "survival::Surv") && is.list(study)) {
    parts <- as.list(written)[-1]
    is_column <- vapply(parts, function(part) is.name(part) && as.character(part) %in% names(study$samples), NA)
    if (all(is_column) && is.null(names(parts)) && length(parts) %in% 2:3) {
      return(list(study = study, outcome = survival_of(vapply(parts, as.character, ""))))
    }
    written[[1]] <- quote(survival::Surv)
    outcome <- eval(written, study$samples, caller)
  }
  if (!inherits(outcome, "Surv")) return(list(study = study, outcome = outcome))
  times <- in_sheet_order(surv_table(outcome), study$samples)
  columns <- vapply(names(times), function(name) column_for(times[[name]], name, study$samples), "")
  added <- !columns %in% names(study$samples)
  if (any(added)) study$samples[columns[added]] <- times[added]
  list(study = study, outcome = survival_of(unname(columns)))
}

# The columns are in the order of Surv's arguments.
survival_of <- function(columns) {
  if (length(columns) == 2) Survival(columns[1], columns[2]) else Survival(columns[2], columns[3], entry = columns[1])
}

surv_table <- function(times) {
  if (!attr(times, "type") %in% c("right", "counting")) {
    refuse("This Surv is of type \"", attr(times, "type"), "\". Give Surv(time, event) or Surv(entry, exit, event).")
  }
  stats::setNames(as.data.frame(unclass(times)), utils::tail(c("entry", "time", "event"), ncol(times)))
}

# A Surv without names goes by position. The study sorts its sheet, so the sheet that it was made from may differ.
in_sheet_order <- function(times, sheet) {
  if (has_row_ids(times) && all(rownames(sheet) %in% rownames(times))) return(times[rownames(sheet), ])
  if (nrow(times) != nrow(sheet)) refuse("The Surv has ", nrow(times), " times, and needs ", nrow(sheet), ".")
  numbers <- lapply(Filter(is.numeric, sheet), as.numeric)
  has_times <- vapply(numbers, function(column) identical(sort(column), sort(times$time)), NA)
  if (any(has_times) && !any(vapply(numbers, identical, NA, times$time))) {
    refuse(
      "The Surv has the times of \"", names(numbers)[has_times][1], "\" in another order than the study's samples. ",
      "Name the columns instead, as in outcome = Surv(time, event)."
    )
  }
  times
}

# The column that already holds these values, or else a new name.
column_for <- function(values, name, sheet) {
  is_number <- function(column) is.numeric(column) || is.logical(column)
  holds <- vapply(sheet, function(column) is_number(column) && identical(as.numeric(column), values), NA)
  if (any(holds)) names(sheet)[holds][1] else utils::tail(make.unique(c(names(sheet), name)), 1)
}

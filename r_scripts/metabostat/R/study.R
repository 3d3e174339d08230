# Studies from R's own objects.

study <- function(intensities, samples = NULL, features = NULL, ..., assay = 1) {
  if (inherits(intensities, "SummarizedExperiment")) {
    python()
    parts <- state$scripts$from_experiment(intensities, assay)
    if (inherits(parts, "metabostat_study") && is.null(samples) && is.null(features) && !...length()) return(parts)
    if (is.null(samples)) samples <- parts$samples
    if (is.null(features)) features <- parts$features
    intensities <- parts$intensities
  }
  if (length(dim(intensities)) != 2) {
    refuse(
      "intensities must be a matrix, a data frame or a SummarizedExperiment; got ", class(intensities)[1],
      ". For a file, use read_study()."
    )
  }
  if (!is.data.frame(intensities)) intensities <- as.matrix(intensities)
  if (!is.null(samples)) samples <- as_sheet(samples)
  if (!is.null(features)) features <- with_row_ids(as_sheet(features))
  intensities <- with_row_ids(intensities, names(samples))
  if (is.null(colnames(intensities))) colnames(intensities) <- paste0("V", seq_len(ncol(intensities)))
  if (!has_row_ids(intensities)) {
    rownames(intensities) <- ids_by_position(samples, nrow(intensities))
    if (!is.null(samples)) rownames(samples) <- rownames(intensities)
  }
  run("Study", intensities = intensities, samples = samples, features = features, ...)
}

read_study <- function(path, ...) run("read", path, ...)

merge_studies <- function(studies, ...) run("merge", studies, ...)

has_row_ids <- function(table) if (is.data.frame(table)) .row_names_info(table) > 0 else !is.null(rownames(table))

# A tibble has no row names. Its IDs are in its first column, if that is text or is also a column of the sheet.
with_row_ids <- function(table, sheet_columns = NULL) {
  if (!is.data.frame(table)) return(table)
  table <- as.data.frame(table)
  if (has_row_ids(table) || !length(table)) return(table)
  if (is.numeric(table[[1]]) && !names(table)[1] %in% sheet_columns) return(table)
  ids <- if (is.numeric(table[[1]])) sprintf("%.15g", table[[1]]) else as.character(table[[1]])
  if (anyNA(table[[1]]) || anyDuplicated(ids)) {
    refuse(
      "The first column, \"", names(table)[1], "\", is taken as the IDs, but it has gaps or repeats. ",
      "Put the IDs first, or in the row names."
    )
  }
  structure(as.list(table)[-1], row.names = ids, class = "data.frame")
}

# A Surv column becomes its plain columns, such as os.time and os.status.
as_sheet <- function(sheet) {
  sheet <- as.data.frame(sheet)
  sheet[] <- lapply(sheet, function(column) if (inherits(column, "Surv")) unclass(column) else column)
  sheet
}

# A table without IDs goes with the sheet row by row, as in cbind().
ids_by_position <- function(samples, count) {
  numbers <- as.character(seq_len(count))
  if (is.null(samples)) return(numbers)
  ids <- rownames(samples)
  if (length(ids) != count || (setequal(ids, numbers) && !identical(ids, numbers))) {
    refuse(
      "The intensities have ", count, " rows and no sample IDs, and the sample sheet has ", length(ids), " rows",
      if (length(ids) == count) " that were sorted", ". Samples go in rows; give both the IDs as row names."
    )
  }
  ids
}

print.metabostat_study <- function(x, ...) {
  cat(ask("show", list(x)), "\n")
  invisible(x)
}

dim.metabostat_study <- function(x) dim(x$intensities)

as.data.frame.metabostat_study <- function(x, ...) {
  data.frame(sample = rownames(x$intensities), x$samples, x$intensities, row.names = NULL, check.names = FALSE)
}

subset.metabostat_study <- function(x, subset = NULL, select = NULL, ...) {
  samples <- ids_of(eval(substitute(subset), x$samples, parent.frame()), rownames(x$samples))
  features <- ids_of(eval(substitute(select), x$features, parent.frame()), rownames(x$features))
  call_method(x, "subset", samples, features)
}

ids_of <- function(chosen, ids) {
  if (is.null(chosen)) return(NULL)
  if (is.logical(chosen) && length(chosen) != length(ids)) {
    refuse("The condition has ", length(chosen), " values, and needs ", length(ids), ".")
  }
  as.list(if (is.logical(chosen)) ids[which(chosen)] else if (is.numeric(chosen)) ids[chosen] else as.character(chosen))
}

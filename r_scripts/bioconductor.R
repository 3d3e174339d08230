# A study, as metabostat sends it to R, to and from Bioconductor's SummarizedExperiment.

# What a SummarizedExperiment has no place for is kept in its metadata.
SETTINGS <- c("roles", "intensity_scale", "batch", "run_order")

to_experiment <- function(study) {
  SummarizedExperiment::SummarizedExperiment(
    assays = list(intensities = t(study$intensities)),
    colData = S4Vectors::DataFrame(study$samples, check.names = FALSE),
    rowData = S4Vectors::DataFrame(study$features, check.names = FALSE),
    metadata = list(metabostat = unclass(study)[SETTINGS])
  )
}

plain_columns <- function(table, row_names) {
  plain <- data.frame(row.names = row_names)
  for (name in colnames(table)) {
    column <- table[[name]]
    if (is.atomic(column) && is.null(dim(column))) plain[[name]] <- column
  }
  plain
}

from_experiment <- function(experiment, assay) {
  values <- as.matrix(SummarizedExperiment::assay(experiment, assay))
  if (is.null(colnames(values))) stop("the samples have no IDs; set colnames()")
  if (is.null(rownames(values))) rownames(values) <- seq_len(nrow(values))
  parts <- list(
    intensities = t(values),
    samples = plain_columns(SummarizedExperiment::colData(experiment), colnames(values)),
    features = plain_columns(SummarizedExperiment::rowData(experiment), rownames(values))
  )
  settings <- S4Vectors::metadata(experiment)$metabostat
  if (is.null(settings)) return(parts)
  # An assay that was added in R may be on another scale.
  name <- if (is.numeric(assay)) SummarizedExperiment::assayNames(experiment)[assay] else assay
  if (!identical(name, "intensities")) settings$intensity_scale <- NULL
  structure(c(parts, settings), class = "metabostat_study")
}

\name{study}
\alias{study}
\alias{read_study}
\alias{merge_studies}
\alias{subset.metabostat_study}
\alias{simulate_study}
\alias{simulate_design}
\alias{simulate_visits}
\alias{simulate_cohort}
\alias{simulate_ions}
\title{Studies}
\description{
A peak table with its sample and feature sheets: from R's objects, from files as their software wrote them, from
several modes or platforms, or simulated.
}
\usage{
study(intensities, samples = NULL, features = NULL, ..., assay = 1)
read_study(path, ...)
merge_studies(studies, ...)
\method{subset}{metabostat_study}(x, subset = NULL, select = NULL, ...)
simulate_study(...)
simulate_design(...)
simulate_visits(...)
simulate_cohort(...)
simulate_ions(...)
}
\arguments{
\item{intensities}{A matrix, data frame or tibble with samples in rows and \code{NA} for gaps, or a
  SummarizedExperiment. The IDs are its row names, or else its first column if that is text or is also in
  \code{samples}. A table without IDs goes with the sheet row by row.}
\item{samples}{The sample sheet, in any order, with the IDs as row names or in a column. A factor's first level is
  the reference.}
\item{features}{The feature sheet, with the names as row names or in its first column.}
\item{assay}{The assay of a SummarizedExperiment, by name or number.}
\item{path}{A file or folder.}
\item{studies}{A named list of studies of the same samples.}
\item{x}{A study.}
\item{subset, select}{A condition on the sample sheet, and one on the feature sheet; or IDs, or positions.}
\item{...}{The arguments of Python's \code{Study}, \code{read}, \code{merge} or simulation; see
  \code{\link{python_help}}.}
}
\value{
A list of class \code{metabostat_study}, with the matrix \code{intensities}, the data frames \code{samples} and
\code{features}, and \code{roles}, \code{intensity_scale}, \code{batch} and \code{run_order}. Later calls see what you
change in it. If you change the scale of the intensities, set \code{intensity_scale} too.
}

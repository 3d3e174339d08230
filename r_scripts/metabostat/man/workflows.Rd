\name{workflows}
\alias{workflows}
\alias{inspect}
\alias{correlate}
\alias{audit}
\alias{prepare}
\alias{univariate_tests}
\alias{posthoc_tests}
\alias{effect_sizes}
\alias{fit_features}
\alias{meta_analyse}
\alias{benchmark}
\alias{load_panel}
\alias{plan_study}
\alias{analyse_design}
\alias{compare_codings}
\alias{group_features}
\alias{annotate_features}
\alias{enrich}
\alias{crosscheck}
\alias{export_crosscheck}
\alias{compare_methods}
\alias{sensitivity}
\alias{build_panel}
\alias{Survival}
\alias{Recipe}
\alias{Arm}
\title{Workflows}
\description{
Each is the Python call of the same name, with its defaults; \code{annotate_features} is \code{annotate}.
\code{Recipe} holds the settings for \code{recipe=}, and \code{Arm} gives one method of \code{arms=} its own.
}
\usage{
inspect(study, ...)
correlate(study, ...)
audit(study, ...)
prepare(study, ...)
univariate_tests(study, group, ...)
posthoc_tests(study, group, ...)
effect_sizes(study, group, features, ...)
fit_features(study, formula, ...)
meta_analyse(cohorts, ...)
benchmark(studies, ...)
load_panel(path)
plan_study(study, group, ...)
analyse_design(study, ...)
compare_codings(study, ...)
group_features(study, ...)
annotate_features(study, compounds, ...)
enrich(result, sets, ...)
crosscheck(x, ...)
export_crosscheck(study, folder, ...)
compare_methods(study, ..., outcome = NULL)
sensitivity(study, ..., outcome = NULL)
build_panel(study, ..., outcome = NULL)
Survival(...)
Recipe(...)
Arm(...)
}
\arguments{
\item{study}{A \code{\link{study}}.}
\item{group}{The column of the sample sheet that holds the groups.}
\item{features}{Names of features.}
\item{formula}{A model formula, such as \code{~ group * time + (1 | subject)} or
  \code{Surv(time, event) ~ feature + age}.}
\item{studies}{A named list, each entry \code{list(study, group)}.}
\item{path}{The file of a saved panel.}
\item{compounds}{A table or file of compounds and their masses.}
\item{result}{A result, or a table of tests.}
\item{sets}{A named list of sets, a column of the feature sheet, or a file.}
\item{x}{A study or a result.}
\item{folder}{The folder to write.}
\item{cohorts}{A named list, with the result of each cohort.}
\item{outcome}{A column that holds a quantity, or a survival time: \code{Surv(time, event)} of the sheet's columns,
  or a \code{Surv} object in the order of \code{study$samples}.}
\item{...}{The other arguments of the Python call; see \code{\link{python_help}}.}
}
\value{A data frame, or one of the \link{results}.}

\name{results}
\alias{results}
\alias{summary.metabostat_result}
\alias{as.data.frame.metabostat_result}
\alias{predict.metabostat_result}
\alias{predict.metabostat_comparison}
\alias{plot.metabostat_result}
\alias{plot_result}
\alias{save_result}
\alias{repeat_run}
\title{Results}
\description{
A result is a list of its tables and sentences. \code{$} also reaches every other part and method of the Python
result, as in \code{fit$hits} and \code{fit$contrasts("group")}. Tables are plain data frames, with their keys as their
first columns. Where the result is itself a table, its \code{decisions} and \code{cautions} are attributes.

\code{summary} gives the headline and the leading tables, and \code{as.data.frame} the main table. \code{plot} and
\code{plot_result} draw on the current device; the second also takes a table. \code{save_result} writes the report,
the figures, the tables and a run record, which \code{repeat_run} runs again.

A result survives \code{saveRDS}. Under another version of metabostat it keeps its tables and sentences only.
}
\usage{
\method{summary}{metabostat_result}(object, ...)
\method{as.data.frame}{metabostat_result}(x, ...)
\method{predict}{metabostat_result}(object, newdata, type = c("response", "prob", "scores"), ...)
\method{predict}{metabostat_comparison}(object, newdata, ..., method = object$best)
\method{plot}{metabostat_result}(x, y = NULL, ...)
plot_result(result, figure = NULL, ...)
save_result(result, folder, ...)
repeat_run(record, folder, ...)
}
\arguments{
\item{object, x, result}{A result, or a fitted model.}
\item{newdata}{A study or a table. Left out, the held-out predictions are returned.}
\item{type}{The prediction, the probability of each class, or the scores of a latent model.}
\item{method}{The method of a comparison whose model predicts.}
\item{y, figure}{The name of a function of Python's \code{ms.plot}, such as \code{"volcano"}, or of a figure in the
  result's report. Left out, it is the report's first figure.}
\item{folder}{A new or empty folder, or one with earlier results.}
\item{record}{The file \file{run.json} of a saved result.}
\item{...}{The arguments of the Python function.}
}

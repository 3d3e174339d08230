\name{r_classifier}
\alias{r_classifier}
\alias{r_regressor}
\title{R functions as methods to compare}
\description{
Turns two R functions into a model for \code{arms=} or \code{\link{validate}}. They run in another R process, with a
copy of the variables and functions that they name, and with R's seed set.
}
\usage{
r_classifier(fit, predict, selected = NULL, ...)
r_regressor(fit, predict, selected = NULL, ...)
}
\arguments{
\item{fit}{\code{function(x, y)}, of a named matrix and a factor or numbers. It gives any model.}
\item{predict}{\code{function(model, x)}. It gives the second level's probability, a matrix with a column per level,
  or the quantity.}
\item{selected}{\code{function(model)}. It gives the names of the selected features.}
\item{...}{\code{random_state}, the seed.}
}
\details{This needs the Python library rpy2.}

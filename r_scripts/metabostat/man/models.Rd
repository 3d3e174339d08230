\name{models}
\alias{models}
\alias{validate}
\alias{vip_test}
\alias{bootstrap_selection}
\alias{stability_selection}
\alias{ropls_table}
\alias{PCA}
\alias{PLS}
\alias{PLSDA}
\alias{OPLS}
\alias{OPLSDA}
\alias{O2PLS}
\alias{SparsePLSDA}
\alias{Multilevel}
\alias{LassoLinear}
\alias{LassoLogistic}
\alias{LassoMultinomial}
\alias{LassoCox}
\alias{StructuredPLS}
\alias{ASCA}
\title{Models and resampling}
\description{
Each is the Python estimator or call of the same name. \code{model$fit(X, y)} returns a fitted copy, with parts such
as \code{scores_} and \code{vip_}, and the methods of all \link{results}. As in scikit-learn, a fitted model sorts its
classes; see its \code{classes_}.
}
\usage{
validate(model, X, y, ...)
vip_test(model, X, y, ...)
bootstrap_selection(model, X, y, ...)
stability_selection(model, X, y, ...)
ropls_table(X, y = NULL, ...)
PCA(...)
PLS(...)
PLSDA(...)
OPLS(...)
OPLSDA(...)
O2PLS(...)
SparsePLSDA(...)
Multilevel(...)
LassoLinear(...)
LassoLogistic(...)
LassoMultinomial(...)
LassoCox(...)
StructuredPLS(...)
ASCA(...)
}
\arguments{
\item{model}{A model, such as \code{OPLSDA()}.}
\item{X}{A matrix or data frame, with samples in rows.}
\item{y}{A factor, a vector or a \code{Surv}, matched to the rows by name if it has names.}
\item{...}{The other arguments of the Python call; see \code{\link{python_help}}.}
}

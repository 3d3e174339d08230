\name{metabostat-package}
\alias{metabostat-package}
\alias{metabostat}
\alias{python_help}
\title{metabostat from R}
\description{
The workflows of the Python library metabostat, on R's own objects. Make a \code{\link{study}}, give it to one of the
\link{workflows}, and take the tables from the \link{results}. Every statistic is computed in Python.

\code{python_help} prints a call's arguments, defaults and results.
}
\usage{
python_help(name)
}
\arguments{
\item{name}{A name of the Python library, such as \code{"compare_methods"}.}
}
\section{Python}{
Python starts on the first call. It is the one that ran \command{metabostat rpackage}, unless the variable
\env{RETICULATE_PYTHON} names another or reticulate has already started one.
}
\section{Arguments}{
Arguments have Python's names and meanings. Help and messages are in Python's spelling: write \code{NULL} for
\code{None}, \code{FALSE} for \code{False}, and a named list or vector for a dict. A whole number needs no \code{L}.
Columns are named as text or as \code{~ age + sex}.
}
\section{Conditions}{
A mistake in the data or the arguments is an error of class \code{metabostat_input_error}. A file that cannot be
written gives a \code{metabostat_file_error}, and a missing Python a \code{metabostat_python_error}. All three are
also of class \code{metabostat_error}. Warnings are of class \code{metabostat_warning}.
}
\examples{
\dontrun{
s <- simulate_study()
tests <- univariate_tests(s, "group")
plot_result(tests, "volcano")
}
}

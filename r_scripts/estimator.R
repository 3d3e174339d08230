# A user's R functions as a model that Python fits and asks (see metabostat/r/estimators.py).

source(file.path(script_folder, "dependencies.R"), local = TRUE)

evaluated <- new.env()
evaluated$results <- list()

# Each piece of the user's code runs once in each R, and again when a file that it names has changed.
evaluate_once <- function(source) {
  code <- parse(text = source, encoding = "UTF-8", keep.source = FALSE)
  files <- tryCatch(named_files(code), error = function(condition) NULL)
  found <- evaluated$results[[source]]
  if (is.null(found) || is.null(files) || !identical(files, found$files)) {
    scope <- new.env(parent = globalenv())
    found <- list(scope = scope, value = eval(code, scope), files = files)
    evaluated$results[[source]] <- found
  }
  found
}

# `given` is a function, code whose value is one, or a file's code with the name of one that it defines.
as_function <- function(given, role) {
  found <- if (is.character(given)) evaluate_once(given)$value
    else if (is.list(given)) evaluate_once(given$source)$scope[[given$name]]
    else given
  if (!is.function(found)) stop(role, " is a ", class(found)[1], ", and must be a function")
  found
}

model_dependencies <- function(...) dependencies(lapply(Filter(Negate(is.null), list(...)), as_function, "an argument"))

fit_model <- function(fit, selected, x, rows, columns, y, seed) {
  dimnames(x) <- list(rows, columns)
  if (is.matrix(y)) y <- do.call(survival::Surv, unname(as.list(as.data.frame(y))))
  fit <- as_function(fit, "fit")
  set.seed(seed)
  model <- fit(x, y)
  chosen <- if (!is.null(selected)) as.character(as_function(selected, "selected")(model))
  # The class keeps the model whole on its way through Python, and another R needs the packages for its methods.
  kept <- structure(list(model = model, packages = loadedNamespaces()), class = "metabostat_model")
  list(model = kept, selected = chosen)
}

predict_model <- function(predict, fitted, x, rows, columns, seed) {
  dimnames(x) <- list(rows, columns)
  for (package in setdiff(fitted$packages, loadedNamespaces())) requireNamespace(package, quietly = TRUE)
  predict <- as_function(predict, "predict")
  set.seed(seed)
  answer <- predict(fitted$model, x)
  if (is.data.frame(answer)) answer <- as.matrix(answer)
  if (!is.numeric(answer)) stop("predict gave a ", class(answer)[1], ", and must give numbers")
  labels <- if (length(dim(answer)) > 1) dimnames(answer)[[2]] else if (nrow(x) == 1 && length(answer) > 1) names(answer)
  list(values = as.double(answer), labels = as.character(labels))
}

# A result is a list of its tables and sentences. Its other parts and its methods are fetched from Python by `$`.

`$.metabostat_result` <- function(x, name) {
  if (name %in% names(x)) return(.subset2(x, name))
  part <- ask("part", list(x, name))
  if (!inherits(part, "metabostat_method")) return(part)
  if (name == "fit") function(...) fit_model(x, ...) else function(...) call_method(x, name, ...)
}

`[[.metabostat_result` <- function(x, i, ...) if (is.character(i)) `$.metabostat_result`(x, i) else .subset2(x, i)

.DollarNames.metabostat_result <- function(x, pattern = "") grep(pattern, ask("names", list(x)), value = TRUE)

call_method <- function(.object, .name, ...) ask("method", list(.object, .name), list(...))

# How a value is converted depends on its argument's name, so those given by position get theirs.
fit_model <- function(.object, ...) {
  arguments <- list(...)
  given <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  free <- setdiff(ask("fit_arguments", list(.object)), given)
  given[!nzchar(given)] <- c(free, given[!nzchar(given)])[seq_len(sum(!nzchar(given)))]
  ask("method", list(.object, "fit"), stats::setNames(arguments, given))
}

print.metabostat_result <- function(x, ...) {
  cat(attr(x, "printed"), "\n", sep = "")
  invisible(x)
}

summary.metabostat_result <- function(object, ...) {
  sentences <- unclass(object)[intersect(c("headline", "cautions", "decisions", "notes"), names(object))]
  if (is.null(sentences$headline)) sentences$headline <- sub("\n.*", "", attr(object, "printed"))
  structure(c(sentences, list(tables = ask("leading_tables", list(object)))), class = "metabostat_summary")
}

print.metabostat_summary <- function(x, digits = 3, ...) {
  writeLines(strwrap(union(x$headline, x$cautions)))
  for (i in seq_along(x$tables)) {
    cat("\n", names(x$tables)[i], "\n", sep = "")
    print(x$tables[[i]], digits = digits, row.names = FALSE)
  }
  lines <- c(x$decisions, x$notes)
  if (length(lines)) writeLines(c("", strwrap(paste("-", lines), exdent = 2)))
  invisible(x)
}

as.data.frame.metabostat_result <- function(x, ...) ask("main_table", list(x))

as.data.frame.metabostat_prepared <- function(x, ...) as.data.frame(x$processed)

predict.metabostat_result <- function(object, newdata, type = c("response", "prob", "scores"), ...) {
  if (missing(newdata)) return(object$predictions)
  method <- c(response = "predict", prob = "predict_proba", scores = "transform")[[match.arg(type)]]
  newdata <- with_row_ids(newdata)
  predicted <- call_method(object, method, newdata, ...)
  # scikit-learn's estimators answer without labels.
  if (is.matrix(predicted)) {
    dimnames(predicted) <- list(rownames(newdata), if (method == "predict_proba") object$classes_)
  } else if (is.atomic(predicted) && is.null(names(predicted))) {
    names(predicted) <- rownames(newdata)
  }
  predicted
}

predict.metabostat_comparison <- function(object, newdata, ..., method = object$best) {
  if (missing(newdata)) return(object$predictions)
  models <- Filter(Negate(is.null), object$models)
  if (!isTRUE(method %in% names(models))) refuse("Give method=, one of ", toString(names(models)), ".")
  stats::predict(models[[method]], newdata, ...)
}

predict.metabostat_pca <- function(object, newdata, ...) {
  if (missing(newdata)) object$scores_ else predict.metabostat_result(object, newdata, "scores")
}

plot.metabostat_result <- function(x, y = NULL, ...) plot_result(x, y, ...)

# Python draws the figure and R's own device shows it, so it appears wherever an R plot would.
plot_result <- function(result, figure = NULL, ...) {
  pixels <- ask("pixels", list(result, figure), list(...))
  width <- nrow(pixels)
  height <- ncol(pixels)
  image <- structure(as.vector(pixels), dim = c(height, width), class = "nativeRaster", channels = 4L)
  margins <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(margins))
  graphics::plot.new()
  graphics::plot.window(c(0, width), c(0, height), xaxs = "i", yaxs = "i", asp = 1)
  graphics::rasterImage(image, 0, 0, width, height)
  invisible(result)
}

save_result <- function(result, folder, ...) invisible(run("save", result, folder, ...))

repeat_run <- function(record, folder, ...) run("repeat", record, folder, ...)

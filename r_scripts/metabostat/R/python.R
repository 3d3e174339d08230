# The link to Python. metabostat/from_r.py is its other half, and both use the nodes of r_scripts/bridge.R.

state <- new.env()

# Python starts on the first call: RETICULATE_PYTHON if it is set, or else the one that installed this package.
python <- function() {
  if (!is.null(state$module)) return(state$module)
  recorded <- system.file("python_path", package = "metabostat")
  if (nzchar(recorded) && !nzchar(Sys.getenv("RETICULATE_PYTHON")) && !reticulate::py_available()) {
    path <- readLines(recorded, encoding = "UTF-8")
    if (!file.exists(path)) refuse_python(path, "It is gone")
    reticulate::use_python(path, required = TRUE)
  }
  module <- tryCatch(reticulate::import("metabostat.from_r"), python.builtin.ImportError = function(error) {
    refuse_python(reticulate::py_exe(), paste("It cannot import metabostat:", error$msg))
  })
  state$scripts <- new.env(parent = baseenv())
  for (name in c("bridge.R", "bioconductor.R")) {
    path <- reticulate::import("metabostat.r", convert = FALSE)$script_path(name)
    sys.source(reticulate::py_str(path), state$scripts)
  }
  state$module <- module
  reg.finalizer(state, function(state) state$module$clean_up(), onexit = TRUE)
  module
}

refuse_python <- function(path, fault) {
  refuse(
    "R uses the Python \"", path, "\". ", fault, ". Run \"metabostat rpackage\" in the environment that has ",
    "metabostat, or set RETICULATE_PYTHON to that environment's Python, and start a new R session.",
    class = "metabostat_python_error"
  )
}

refuse <- function(..., class = "metabostat_input_error") {
  stop(errorCondition(paste0(...), class = c(class, "metabostat_error")))
}

# One of the actions of from_r.py. `operands` come first and as they are; `arguments` are the user's.
ask <- function(action, operands, arguments = list()) {
  module <- python()
  # The R that Python starts, for an R arm or a cross-check, must find this session's packages.
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  reticulate::import("os")$environ$update(list(R_LIBS = libraries))
  named <- nzchar(if (is.null(names(arguments))) character(length(arguments)) else names(arguments))
  answer <- module$serve(
    action,
    lapply(unname(c(operands, arguments[!named])), as_message),
    Map(as_message, arguments[named], names(arguments)[named])
  )
  for (text in answer[[2]]) warning(warningCondition(text, class = "metabostat_warning"))
  from_reply(answer[[1]])
}

# A public name of the Python library, with the user's arguments.
run <- function(.name, ...) ask("call", list(.name), list(...))

as_message <- function(value, name = "") {
  if (inherits(value, "metabostat_result")) return(list("held", held_result(value)))
  if (inherits(value, "SummarizedExperiment")) value <- study(value)
  if (inherits(value, "Surv")) value <- as.matrix(surv_table(value))
  if (inherits(value, "formula")) value <- formula_text(value, name)
  if (inherits(value, "metabostat_function")) return(unclass(value))
  if (is.function(value)) refuse("An R function goes in r_classifier(fit, predict) or r_regressor(fit, predict).")
  if (is.list(value) && !is.object(value)) {
    return(list("items", as.list(names(value)), lapply(unname(value), as_message)))
  }
  link <- attr(value, "python")
  attr(value, "python") <- NULL
  made <- if (!is.null(link)) held(link)
  if (!is.null(made) && identical(value, link$as_made)) return(list("held", made))
  if (name %in% c("X", "Y")) value <- with_row_ids(value)
  node <- node_message(state$scripts$encode(value))
  if (is.null(made)) list("data", node) else list("edited", node, made)
}

# A model formula goes as text. Anywhere else, ~ age + sex names columns.
formula_text <- function(formula, name) {
  if (name != "formula") return(gsub("^`|`$", "", labels(stats::terms(formula))))
  gsub("survival::(Surv|strata)\\(", "\\1(", deparse1(formula))
}

from_reply <- function(reply) {
  decoded <- function(message) state$scripts$decode(message_node(message))
  switch(reply[[1]],
    input_error = refuse(reply[[2]]),
    file_error = refuse(reply[[2]], class = "metabostat_file_error"),
    data = decoded(reply[[2]]),
    items = stats::setNames(lapply(reply[[3]], from_reply), unlist(reply[[2]])),
    method = structure(list(), class = "metabostat_method"),
    study = linked(decoded(reply[[3]]), reply[[2]]),
    table = {
      table <- decoded(reply[[3]])
      about <- from_reply(reply[[4]])
      # Python's "levels" would make R take the table for a factor.
      attributes(table) <- c(attributes(table), about[names(about) != "levels"])
      linked(table, reply[[2]])
    },
    result = structure(
      from_reply(reply[[4]]),
      python = new_link(reply[[2]]), printed = reply[[5]],
      class = c(paste0("metabostat_", tolower(reply[[3]])), "metabostat_result")
    )
  )
}

# reticulate makes a scalar of a vector of length 1 and "NA" of NA, so text travels as a list, with NULL for NA.
node_message <- function(node) {
  data <- switch(node[[1]],
    list = lapply(node[[2]], node_message),
    character = lapply(node[[2]], function(text) if (!is.na(text)) text),
    node[[2]]
  )
  list(node[[1]], data, as.list(node[[3]]), lapply(node[[4]], node_message))
}

message_node <- function(message) {
  data <- switch(message[[1]],
    list = lapply(message[[2]], message_node),
    character = vapply(message[[2]], function(text) if (is.null(text)) NA_character_ else text, ""),
    message[[2]]
  )
  list(message[[1]], data, as.character(message[[3]]), lapply(message[[4]], message_node))
}

# A link holds the Python object behind an R value, and its pickle, so that the value survives saveRDS().
new_link <- function(hold) {
  structure(list2env(stats::setNames(hold, c("object", "version", "pickled")), parent = emptyenv()),
    class = "metabostat_link"
  )
}

# A study or table is also kept as it was made, so that a change to it is noticed.
linked <- function(value, hold) {
  link <- new_link(hold)
  link$as_made <- value
  attr(value, "python") <- link
  value
}

all.equal.metabostat_link <- function(target, current, ...) TRUE

held <- function(link) {
  if (is.null(link$object) || reticulate::py_is_null_xptr(link$object)) {
    link$object <- python()$revive(link$version, link$pickled)
  }
  link$object
}

held_result <- function(result) {
  link <- attr(result, "python")
  if (is.null(held(link))) {
    refuse(
      "This result was made by metabostat ", link$version, ". Its tables are whole; for anything else, ",
      "run the analysis again or install that version."
    )
  }
  link$object
}

python_help <- function(name) cat(ask("help", list(name)), "\n")

# The R half of the bridge to Python (see metabostat/r/convert.py for the other half).
#
# Values travel as nodes, list(kind, data, attribute names, attribute nodes). Numbers are raw bytes, so
# nothing is rounded, and text is only ever data: no request is parsed as R code.

# Our own scripts see the attached packages but not the workspace, where a user's `t` could mask R's.
packages <- parent.env(globalenv())
sourced <- new.env()

VECTOR_TYPES <- c("double", "integer", "logical", "character", "list")
CONVERTED_CLASSES <- c("factor", "data.frame", "Date", "POSIXct", "table", "metabostat_study")
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "tzone", "index_name")

decode <- function(node) {
  data <- node[[2]]
  value <- switch(node[[1]],
    null = return(NULL),
    object = return(unserialize(data)),
    double = readBin(data, "double", length(data) / 8),
    integer = readBin(data, "integer", length(data) / 4),
    logical = as.logical(readBin(data, "integer", length(data) / 4)),
    character = data,
    list = lapply(data, decode)
  )
  for (i in seq_along(node[[3]])) attr(value, node[[3]][i]) <- decode(node[[4]][[i]])
  value
}

encode <- function(value) {
  if (is.null(value)) return(list("null", raw(), character(), list()))
  if (identical(class(value), "AsIs")) value <- unclass(value)
  plain <- !is.object(value) || inherits(value, CONVERTED_CLASSES)
  if (isS4(value) || !plain || !typeof(value) %in% VECTOR_TYPES) {
    return(list("object", serialize(value, NULL, xdr = FALSE), "class", list(encode(as.vector(class(value))))))
  }
  kept <- attributes(value)[intersect(KEPT_ATTRIBUTES, names(attributes(value)))]
  if (is.data.frame(value)) {
    rows <- attr(value, "row.names")
    kept$row.names <- if (identical(rows, seq_along(rows))) length(rows) else as.character(rows)
  }
  attributes(value) <- NULL
  data <- switch(typeof(value),
    list = lapply(value, encode),
    character = as_utf8(value),
    writeBin(value, raw())
  )
  list(typeof(value), data, as.character(names(kept)), lapply(unname(kept), encode))
}

# In the C locale R takes unmarked UTF-8 for single bytes, and would escape them.
as_utf8 <- function(text) {
  unmarked <- Encoding(text) == "unknown" & validUTF8(text)
  if (any(unmarked)) Encoding(text[unmarked]) <- "UTF-8"
  enc2utf8(text)
}

# Run a file in an environment of its own. A user's definitions also go to the workspace, as with source().
run_file <- function(path, own) {
  scope <- new.env(parent = if (own) packages else globalenv())
  if (own) scope$script_folder <- dirname(path)
  for (statement in parse(path, encoding = "UTF-8", keep.source = FALSE)) eval(statement, scope)
  if (!own) list2env(as.list(scope, all.names = TRUE), globalenv())
  sourced[[path]] <- scope
}

find <- function(name, file, own) {
  if (!is.null(file)) {
    if (is.null(sourced[[file]])) run_file(file, own)
    return(get(name, sourced[[file]], inherits = FALSE))
  }
  parts <- strsplit(name, "::", fixed = TRUE)[[1]]
  if (length(parts) == 2) getExportedValue(parts[1], parts[2]) else get(name, globalenv(), mode = "function")
}

# Large arguments go in by name, since many R functions deparse their call and keep it in the result.
invoke <- function(target, name, arguments) {
  scope <- new.env(parent = globalenv())
  name <- sub("^.*::", "", name)
  scope[[name]] <- target
  for (i in seq_along(arguments)) {
    if (is.null(arguments[[i]]) || (is.atomic(arguments[[i]]) && length(arguments[[i]]) == 1)) next
    symbol <- paste0("argument", i)
    scope[[symbol]] <- arguments[[i]]
    arguments[[i]] <- as.name(symbol)
  }
  eval(as.call(c(as.name(name), arguments)), scope)
}

actions <- list(
  call = function(name, file, own, arguments) {
    invoke(if (is.function(name)) name else find(name, file, own), if (is.function(name)) "f" else name, arguments)
  },
  get = function(name, file) {
    value <- find(name, file, own = FALSE)
    list(is_function = is.function(value), value = if (!is.function(value)) value)
  },
  source = function(file) {
    scope <- run_file(file, own = FALSE)
    ls(scope)
  },
  part = function(object, name) {
    if (isS4(object)) return(methods::slot(object, name))
    if (!name %in% names(object)) stop("no part is called \"", name, "\"; there are: ", toString(names(object)))
    object[[name]]
  },
  show = function(object) paste(utils::capture.output(print(object)), collapse = "\n"),
  package = function(name, load) {
    if (!nzchar(system.file(package = name))) return(NULL)
    if (load) suppressPackageStartupMessages(loadNamespace(name))
    utils::packageDescription(name)$Version
  },
  about = function() list(version = format(getRversion()), home = R.home(), libraries = as.list(.libPaths()))
)

serve <- function(action, arguments) {
  warnings <- character()
  sinks <- sink.number()
  reply <- tryCatch(
    withCallingHandlers(
      list("value", encode(do.call(actions[[action]], decode(arguments), quote = TRUE))),
      warning = function(condition) {
        warnings <<- union(warnings, conditionMessage(condition))
        tryInvokeRestart("muffleWarning")
      }
    ),
    error = function(condition) {
      while (sink.number() > sinks) sink()
      list("error", as_utf8(conditionMessage(condition)))
    },
    interrupt = function(condition) list("interrupt", character())
  )
  c(reply, list(as_utf8(warnings)))
}

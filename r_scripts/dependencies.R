# What a user's R code depends on, so that a change to any of it is noticed.

# The MD5 of each file whose name is written in this code, or in the R files among those.
named_files <- function(code, known = character()) {
  if (is.character(code)) {
    for (path in setdiff(code[utils::file_test("-f", code)], names(known))) {
      known[path] <- tools::md5sum(path)
      if (grepl("\\.r$", path, ignore.case = TRUE)) known <- named_files(parse(path, keep.source = FALSE), known)
    }
    return(known)
  }
  if (!is.recursive(code) || is.environment(code) || is.primitive(code)) return(known)
  if (is.call(code) && deparse(code[[1]])[1] %in% c("source", "sys.source", "base::source")) {
    path <- if (length(code) > 1) code[[2]]
    if (!is.character(path) || !grepl("\\.r$", path, ignore.case = TRUE) || !file.exists(path)) {
      stop("the file of ", deparse(code)[1], " is known only when it runs")
    }
  }
  parts <- as.list(code)
  for (i in seq_along(parts)) if (!identical(parts[[i]], quote(expr = ))) known <- named_files(parts[[i]], known)
  known
}

# The values with their functions' code, files and enclosures, the workspace and the packages' versions, as bytes.
dependencies <- function(values = list()) {
  seen <- list()
  describe <- function(value) {
    if (is.primitive(value)) return(deparse(value))
    if (is.function(value)) {
      return(list(deparse(value, control = "digits17"), named_files(value), describe(environment(value))))
    }
    if (is.list(value)) return(list(lapply(unclass(value), describe), lapply(attributes(value), describe)))
    if (is.character(value)) return(list(value, named_files(value)))
    if (!is.environment(value)) return(value)
    is_users <- identical(value, globalenv()) || !nzchar(environmentName(value))
    if (!is_users || any(vapply(seen, identical, NA, value))) return(environmentName(value))
    seen <<- c(seen, value)
    names <- sort(setdiff(ls(value, all.names = TRUE), c(".Random.seed", "...")), method = "radix")
    list(describe(mget(names, value)), if (!identical(value, globalenv())) describe(parent.env(value)))
  }
  if (!length(values) && !length(ls(globalenv()))) return(NULL)
  software <- c(R.version.string, utils::installed.packages()[, "Version"])
  serialize(list(describe(list(values, globalenv())), software), NULL, version = 2)
}

# R functions as methods to compare. They run in R processes that Python starts, one for each worker.

r_classifier <- function(fit, predict, selected = NULL, ...) {
  run("r.Classifier", packed(fit), packed(predict), packed(selected), ...)
}

r_regressor <- function(fit, predict, selected = NULL, ...) {
  run("r.Regressor", packed(fit), packed(predict), packed(selected), ...)
}

packed <- function(f) {
  if (!is.function(f)) return(f)
  code <- gsub("\\s+", " ", deparse1(f))
  structure(list("function", serialize(self_contained(f), NULL), code), class = "metabostat_function")
}

# The function, with a copy of all that it names from its enclosures, the workspace and the attached packages.
self_contained <- function(f) {
  copies <- list()
  copy <- function(value) {
    if (typeof(value) != "closure" || isNamespace(environment(value))) return(value)
    for (known in copies) if (identical(known$original, value)) return(known$copy)
    home <- environment(value)
    scope <- new.env(parent = topenv(home))
    copied <- value
    environment(copied) <- scope
    copies[[length(copies) + 1]] <<- list(original = value, copy = copied)
    for (name in names_used(value)) {
      found <- get0(name, home)
      if (exists(name, home) && !identical(found, get0(name, baseenv()))) scope[[name]] <- copy(found)
    }
    copied
  }
  copy(f)
}

# The names in a function's code, and the workspace's S3 methods for those.
names_used <- function(f) {
  code <- as.call(c(quote(list), formals(f), body(f)))
  used <- setdiff(all.names(code), c(names(formals(f)), "...", ""))
  workspace <- utils::lsf.str(globalenv())
  union(used, workspace[sub("\\..*", "", workspace) %in% used])
}

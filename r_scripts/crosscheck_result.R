# Run the steps of reproduce.R for metabostat's crosscheck. The code is always this installation's, never a folder's.

# `tables` holds the result's tables by name; if it is NULL, they are read from the folder.
run_steps <- function(folder, scripts, tables) {
  here <- new.env(parent = globalenv())
  here$source <- function(name) sys.source(file.path(script_folder, name), here)
  run <- function(name) here$source(file.path("reproduce", paste0(basename(name), ".R")))
  here$saved <- readRDS(file.path(folder, "reproduce.rds"))
  run("comparing")
  if (length(tables)) here$read_table <- function(name) as.list(tables[[name]])
  before <- setwd(folder)
  on.exit(setwd(before))
  lapply(setNames(nm = scripts), function(name) {
    here$checks <- NULL
    error <- tryCatch({
      suppressWarnings(suppressMessages(run(name)))
      ""
    }, error = conditionMessage)
    c(as.list(here$checks), list(error = error))
  })
}

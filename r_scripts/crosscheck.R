# R's numbers for a study, for metabostat's crosscheck to compare with its own. No Python is needed:
#
#   Rscript crosscheck.R intensities.csv samples.csv reference.json --group=gender
#
# Keep the other scripts that came with it in the same folder.

USAGE <- "Usage: Rscript crosscheck.R INTENSITIES.csv SAMPLES.csv OUTPUT.json [--option=value ...]

Both tables are UTF-8, with one row per sample and its ID in the first column.

  --group=COLUMN          compare two groups, or several at once
  --reference=LEVEL       the reference group (the first in sorted order)
  --case=LEVEL            with --reference, picks two groups out of several
  --subject=COLUMN        injections of one subject are averaged for the tests, and share a fold
  --outcome=COLUMN        predict a quantity
  --formula=FORMULA       fit the right side of a formula to some features, by lm or lmerTest
  --factor=COLUMN         a column of the formula whose numbers are levels; repeat it for each
  --categorical=COLUMN    a factor of a design; repeat it for each
  --ordinal=COLUMN        an ordered factor whose levels are numbers; repeat it for each
  --scaling=NAME          uv, pareto or center (uv)
  --n-components=COUNT    components of each model (3)
  --intensity-scale=NAME  raw, log2, log10, ln or unknown (raw if a value is above 100)
  --zeros=NAME            absent or measured (absent)
"
FORMAT_VERSION <- 1
PACKAGES <- c("stats", "car", "pls", "penalized", "ropls", "glmnet", "lmerTest", "emmeans")
SOURCED <- c(
  "battery.R", "penalized.R", "multinomial.R", "mixed.R", "crosscheck_models.R", "crosscheck_outcomes.R",
  "crosscheck_formula.R"
)
CHOICES <- list(
  scaling = c("uv", "pareto", "center"), zeros = c("absent", "measured"),
  intensity_scale = c("raw", "log2", "log10", "ln", "unknown")
)

if (sys.nframe() == 0) {
  script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)[1])
  script_folder <- dirname(gsub("~+~", " ", script, fixed = TRUE)) # Rscript writes spaces this way
}
for (name in SOURCED) sys.source(file.path(script_folder, name), environment())

fail <- function(...) stop(..., call. = FALSE)
quoted <- function(values) toString(dQuote(utils::head(values, 8), FALSE))
sorted <- function(text) sort(unique(text), method = "radix") # the same order in every locale

# Sums that change with any value and with its place, and that rounding in a CSV file cannot upset.
fingerprint <- function(X) {
  list(
    by_sample = drop(replace(X, is.na(X), 0) %*% (1 + seq_len(ncol(X)) / ncol(X))),
    by_feature = drop((1 + seq_len(nrow(X)) / nrow(X)) %*% replace(X, is.na(X), 0)),
    gaps = colSums(is.na(X))
  )
}

# Drop rare features, fill gaps with half the minimum, log raw intensities, and drop constant features.
complete <- function(X, kept, scale) {
  if (!any(kept)) fail("no feature is present in enough samples")
  X <- X[, kept, drop = FALSE]
  lowest <- apply(X, 2, min, na.rm = TRUE)
  fill <- switch(scale,
    raw = pmin(lowest, lowest / 2), log2 = lowest - 1, log10 = lowest - log10(2), ln = lowest - log(2), lowest
  )
  X[is.na(X)] <- fill[col(X)[is.na(X)]]
  if (scale == "raw" && min(X) > 0) X <- log2(X)
  varies <- apply(X, 2, stats::sd) > 1e-12 * abs(colMeans(X))
  if (!any(varies)) fail("every feature is constant")
  X[, varies, drop = FALSE]
}

# Deal whole units out to five folds, class by class. Labels start at 0.
deal_folds <- function(units, y) {
  units <- match(units, unique(units))
  share <- tapply(y, units, mean)
  count <- min(5, max(2, min(tapply(units, y, function(members) length(unique(members))))))
  as.vector((rank(share, ties.method = "first") - 1) %% count)[units]
}

describe <- function(X, sheet, columns) {
  list(
    samples = rownames(X), features = colnames(X), fingerprint = fingerprint(X),
    labels = lapply(columns, function(column) sheet[[column]])
  )
}

# Run one analysis, or say why it could not run. `values` is evaluated only here.
attempt <- function(values, package = "stats") {
  if (!nzchar(system.file(package = package))) return(list(not_run = paste(package, "is not installed")))
  tryCatch(
    list(values = suppressPackageStartupMessages(values)),
    error = function(condition) list(not_run = paste("R failed:", conditionMessage(condition)))
  )
}

# Number the sets of rows that belong together, because they are identical or have one subject.
find_units <- function(X, subjects) {
  sums <- colSums(t(X) * sqrt(seq_len(ncol(X))), na.rm = TRUE)
  units <- match(sums, sums)
  for (rows in split(seq_along(subjects), as.character(subjects))) units[units %in% units[rows]] <- min(units[rows])
  units
}

# The mean of the observed values of each unit. Plain additions, in row order, leave the same ties on every machine.
average <- function(X, units) {
  means <- lapply(split(seq_along(units), units), function(rows) {
    values <- lapply(rows, function(row) replace(X[row, ], is.na(X[row, ]), 0))
    Reduce(`+`, values) / colSums(!is.na(X[rows, , drop = FALSE]))
  })
  unname(do.call(rbind, means))
}

independent_values <- function(X, y, subjects) {
  # With few features, identical rows may be ties rather than copies.
  units <- if (ncol(X) >= 20) find_units(X, subjects) else if (is.null(subjects)) seq_along(y) else subjects
  means <- lapply(0:1, function(class) average(X[y == class, , drop = FALSE], units[y == class]))
  case <- rep(c(FALSE, TRUE), sapply(means, nrow))
  battery(do.call(rbind, means), case)
}

paired_values <- function(X, y, subjects) {
  unit <- match(subjects, intersect(subjects[y == 0], subjects[y == 1]))
  means <- lapply(0:1, function(class) average(X[y == class, , drop = FALSE], unit[y == class]))
  paired_battery(means[[1]], means[[2]])
}

# Any split of a coefficient among identical columns is optimal; this is the equal one.
shared_equally <- function(coef, Z) {
  correlations <- crossprod(Z, Z[, coef != 0, drop = FALSE]) / nrow(Z)
  twins <- sign(correlations) * (abs(correlations) > 1 - 1e-14)
  as.vector(twins %*% (coef[coef != 0] / colSums(abs(twins))))
}

standardised <- function(X) scale(X) * sqrt(NROW(X) / (NROW(X) - 1))
penalties_from <- function(largest) largest * (1 + 1e-6) * 0.01^seq(0, 1, length.out = 30)

early_stop_values <- function(X, y, folds) {
  Z <- standardised(X)
  grid <- penalties_from(largest_penalty(Z, y))
  list(penalty = grid[best_score(cv_loglik(Z, y, grid, folds, 0, stop_early = TRUE))])
}

lasso_values <- function(X, y, folds) {
  Z <- standardised(X)
  grid <- penalties_from(largest_penalty(Z, y))
  held_out <- cv_loglik(Z, y, grid, folds, 0)
  best <- best_score(held_out)
  models <- path(Z, y, grid, 0)
  coef <- shared_equally(models$coefs[best, ], Z)
  list(
    held_out_likelihood = held_out, penalty = grid[best], selected = coef != 0, coefficients = coef,
    linear_predictor = models$intercepts[best] + drop(Z %*% coef),
    densest_coefficients = shared_equally(models$coefs[30, ], Z)
  )
}

two_groups <- function(X, sheet, settings) {
  rows <- sheet[[settings$group]] %in% c(settings$reference, settings$case)
  X <- X[rows, , drop = FALSE]
  sheet <- sheet[rows, , drop = FALSE]
  y <- as.numeric(sheet[[settings$group]] == settings$case)
  subjects <- if (length(settings$subject)) sheet[[settings$subject]]
  if (min(sum(y), sum(1 - y)) < 2) fail("each group needs at least two samples")
  if (anyNA(subjects)) fail("some samples have no subject: ", quoted(rownames(X)[is.na(subjects)]))
  paired <- length(intersect(subjects[y == 0], subjects[y == 1])) > 0
  presence <- rowsum(1 - is.na(X), y) / as.vector(table(y))
  M <- complete(X, pmax(presence[1, ], presence[2, ]) >= 0.8, settings$intensity_scale)
  folds <- deal_folds(find_units(M, subjects), y) # rows may become identical when their gaps are filled
  scaling <- settings$scaling
  count <- determined_in_folds(M, y, folds, settings)
  about <- list(folds = folds, n_components = count)
  tests <- if (paired) {
    list(paired_battery = attempt(paired_values(X, y, subjects)))
  } else {
    list(battery = attempt(independent_values(X, y, subjects), "car"))
  }
  list(
    data = c(describe(X, sheet, c(settings$group, settings$subject)), about),
    results = c(tests, list(
      preparation = attempt(list(features = colnames(M), means = colMeans(M))),
      pca = attempt(pca_by_prcomp(M, count, scaling)),
      plsda = attempt(plsda_by_pls(M, y, count, scaling, folds), "pls"),
      oplsda = attempt(oplsda_by_pls(M, y, count, scaling, folds), "pls"),
      lasso = attempt(lasso_values(M, y, folds), "penalized"),
      early_stop = attempt(early_stop_values(M, y, folds), "penalized"),
      pca_ropls = attempt(pca_by_ropls(M, count, scaling), "ropls"),
      plsda_ropls = attempt(plsda_by_ropls(M, y, count, scaling), "ropls"),
      oplsda_ropls = attempt(oplsda_by_ropls(M, y, count, scaling), "ropls")
    ))
  )
}

design <- function(X, sheet, settings) {
  factors <- c(settings$categorical, settings$ordinal)
  rows <- stats::complete.cases(sheet[factors])
  X <- X[rows, , drop = FALSE]
  sheet <- sheet[rows, , drop = FALSE]
  for (name in settings$ordinal) {
    positions <- suppressWarnings(as.numeric(sheet[[name]]))
    if (anyNA(positions)) fail("ordinal levels must be numbers, not ", quoted(unique(sheet[[name]][is.na(positions)])))
    sheet[[name]] <- positions
  }
  M <- complete(X, colMeans(!is.na(X)) >= 0.5, settings$intensity_scale)
  blocks <- y_blocks(sheet[settings$categorical], sheet[settings$ordinal])
  count <- determined_components(M, do.call(cbind, blocks), settings$n_components, "center")
  values <- attempt(structured_by_pls(M, blocks, count), "pls")
  list(data = c(describe(X, sheet, factors), list(n_components = count)), results = list(structured = values))
}

# X is a matrix with sample IDs and feature names and NA for gaps; `sheet` has a row, of text, for each of its rows.
reference <- function(X, sheet, settings) {
  X <- as.matrix(X)
  X <- X[sorted(rownames(X)), sorted(colnames(X)), drop = FALSE]
  sheet <- sheet[match(rownames(X), rownames(sheet)), , drop = FALSE]
  for (name in c("categorical", "ordinal", "factor")) settings[[name]] <- as.character(settings[[name]])
  parts <- list()
  if (length(settings$case)) parts$groups <- two_groups(X, sheet, settings)
  if (length(settings$group) && !length(settings$case)) parts$classes <- several_groups(X, sheet, settings)
  if (length(settings$outcome)) parts$quantity <- quantity(X, sheet, settings)
  if (length(settings$formula)) parts$formula <- formula_fits(X, sheet, settings)
  if (length(c(settings$categorical, settings$ordinal))) parts$design <- design(X, sheet, settings)
  installed <- Filter(function(package) nzchar(system.file(package = package)), PACKAGES)
  versions <- sapply(installed, function(package) utils::packageDescription(package)$Version, simplify = FALSE)
  list(
    versions = c(list(R = format(getRversion())), versions), data = lapply(parts, `[[`, "data"),
    results = do.call(c, unname(lapply(parts, `[[`, "results")))
  )
}

read_table <- function(path) {
  if (!file.exists(path)) fail("there is no file ", quoted(path))
  cells <- utils::read.csv(path,
    header = FALSE, colClasses = "character", na.strings = character(), encoding = "UTF-8", fill = FALSE
  )
  cells <- trimws(as.matrix(cells))
  if (ncol(cells) < 2 || nrow(cells) < 2) fail(quoted(path), " needs a header, IDs, and values separated by commas")
  for (names in list(cells[-1, 1], cells[1, -1])) {
    if (anyDuplicated(names)) fail(quoted(path), " repeats the names ", quoted(unique(names[duplicated(names)])))
  }
  matrix(cells[-1, -1], nrow(cells) - 1, dimnames = list(unname(cells[-1, 1]), unname(cells[1, -1])))
}

read_intensities <- function(path) {
  cells <- read_table(path)
  X <- suppressWarnings(array(as.numeric(cells), dim(cells), dimnames(cells)))
  bad <- !is.finite(X) & !cells %in% c("", "NA", "NaN")
  if (any(bad)) fail("the feature ", quoted(colnames(X)[col(X)[bad][1]]), " holds ", quoted(cells[bad][1]), ", not a number")
  replace(X, is.nan(X), NA)
}

read_options <- function(options) {
  Encoding(options) <- "UTF-8"
  given <- split(sub("^[^=]*=", "", options), gsub("-", "_", sub("^--([^=]*).*", "\\1", options)))
  questions <- c("group", "outcome", "formula", "categorical", "ordinal")
  known <- c(questions, "reference", "case", "subject", "factor", "n_components", names(CHOICES))
  repeated <- lengths(given) > 1 & !names(given) %in% c("categorical", "ordinal", "factor")
  if (!all(grepl("=", options)) || !all(names(given) %in% known) || any(repeated)) {
    fail("an option is unknown, repeated or has no value.\n\n", USAGE)
  }
  if (!any(questions %in% names(given))) fail("name a group, an outcome, a formula or a factor.\n\n", USAGE)
  for (name in intersect(names(CHOICES), names(given))) {
    if (!given[[name]] %in% CHOICES[[name]]) fail(name, " must be one of ", quoted(CHOICES[[name]]))
  }
  settings <- utils::modifyList(list(scaling = "uv", zeros = "absent", n_components = "3"), given)
  if (!grepl("^[1-9][0-9]*$", settings$n_components)) fail("n-components must be a whole number of at least 1")
  settings$n_components <- as.numeric(settings$n_components)
  settings
}

choose_groups <- function(labels, settings) {
  levels <- sorted(labels)
  if (!anyNA(suppressWarnings(as.numeric(levels)))) levels <- levels[order(as.numeric(levels))]
  named <- c(settings$reference, settings$case)
  if (length(levels) > 2 && !length(named)) return(settings)
  if (!all(named %in% levels) || anyDuplicated(named) || (length(named) < 2 && length(levels) != 2)) {
    fail(quoted(settings$group), " has the groups ", quoted(levels), ". Name two with --reference and --case.")
  }
  if (is.null(settings$reference)) settings$reference <- setdiff(levels, named)[1]
  if (is.null(settings$case)) settings$case <- setdiff(levels, settings$reference)
  settings
}

main <- function(arguments) {
  files <- arguments[!startsWith(arguments, "--")]
  if (length(files) != 3 || !grepl("\\.json$", files[3])) fail("give two CSV files and a .json file to write.\n\n", USAGE)
  if (!requireNamespace("jsonlite", quietly = TRUE)) fail('this needs jsonlite: install.packages("jsonlite")')
  settings <- read_options(arguments[startsWith(arguments, "--")])
  X <- read_intensities(files[1])
  cells <- read_table(files[2])
  sheet <- as.data.frame(replace(cells, cells %in% c("", "NA"), NA))
  if (!any(rownames(X) %in% rownames(sheet))) fail("the two tables share no sample ID. Samples go in rows.")
  unknown <- setdiff(unlist(settings[c("group", "subject", "outcome", "categorical", "ordinal", "factor")]), names(sheet))
  if (length(unknown)) fail("the sample sheet has no column ", quoted(unknown), "; it has ", quoted(names(sheet)))
  if (is.null(settings$intensity_scale)) settings$intensity_scale <- if (max(X, na.rm = TRUE) > 100) "raw" else "unknown"
  if (settings$zeros == "absent") X[X %in% 0] <- NA
  if (length(settings$group)) settings <- choose_groups(sheet[rownames(sheet) %in% rownames(X), settings$group], settings)
  found <- reference(X, sheet, settings)
  for (name in names(found$results)) {
    if (length(found$results[[name]]$not_run)) message("Not run: ", name, " (", found$results[[name]]$not_run, ")")
  }
  header <- list(format = "metabostat-reference", version = FORMAT_VERSION, settings = settings)
  jsonlite::write_json(c(header, found), files[3], auto_unbox = TRUE, digits = I(17), na = "null")
  message("Wrote ", files[3])
}

if (sys.nframe() == 0) main(commandArgs(trailingOnly = TRUE))

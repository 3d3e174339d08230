# Score new samples with a panel that metabostat saved. Base R only.
#
#   Rscript score_panel.R panel.json table.csv [samples.csv] > scores.csv
#
#   source("score_panel.R")
#   score_panel(read_panel("panel.json"), table)
#
# The table has samples in rows, IDs in its first column, and the features as measured under the panel's names.
# Clinical columns and a sample factor may stand in it or in samples.csv. Every row is scored as it is: nothing is
# matched by mass, aligned, or checked for a shift. A row that lacks a clinical value or a divisor, such as a QC, gets NA.
# A row with a clinical value far outside the training range gets a score, and no probability or call.
# A panel of a survival time gives the risk by its horizon, or by score_panel(panel, table, horizon), and a risk group.

JSON_TOKEN <- '"(?:[^"\\\\]++|\\\\.)*+"|[^][{}:,"\\s]+|[][{}]'
LOG_BASES <- c(log2 = 2, log10 = 10, ln = exp(1))
IMPLAUSIBLE_LOG_ODDS <- 15

json_string <- function(token) {
  text <- substr(token, 2, nchar(token) - 1)
  if (!grepl("\\", text, fixed = TRUE)) return(text)
  escapes <- gregexpr("\\\\(u[0-9a-fA-F]{4}|.)", text)
  regmatches(text, escapes) <- list(vapply(regmatches(text, escapes)[[1]], function(escape) {
    letter <- substr(escape, 2, 2)
    switch(letter, u = intToUtf8(strtoi(substring(escape, 3), 16L)),
           n = "\n", t = "\t", r = "\r", b = "\b", f = "\f", letter)
  }, ""))
  text
}

# Objects become named lists, arrays lists, and null NA.
parse_json <- function(text) {
  tokens <- regmatches(text, gregexpr(JSON_TOKEN, text, perl = TRUE, useBytes = TRUE))[[1]]
  Encoding(tokens) <- "UTF-8"
  position <- 0
  take <- function() {
    position <<- position + 1
    if (position > length(tokens)) stop("The panel's file ends too early.", call. = FALSE)
    tokens[position]
  }
  value <- function(token) {
    if (startsWith(token, '"')) return(json_string(token))
    if (!token %in% c("{", "[")) return(switch(token, true = TRUE, false = FALSE, null = NA, as.numeric(token)))
    items <- list()
    while (!(first <- take()) %in% c("}", "]")) {
      if (token == "{") items[[json_string(first)]] <- value(take()) else items[[length(items) + 1]] <- value(first)
    }
    items
  }
  value(take())
}

read_panel <- function(path) {
  panel <- suppressWarnings(parse_json(readChar(path, file.size(path), useBytes = TRUE)))
  if (!is.list(panel) || !identical(panel$format, "metabostat-panel")) stop(path, " is not a panel.", call. = FALSE)
  if (!isTRUE(panel$version %in% 1:2)) stop(path, " has format version ", panel$version, ", not 1 or 2.", call. = FALSE)
  panel
}

field <- function(records, name) unlist(lapply(records, `[[`, name))

columns <- function(table, wanted) {
  found <- trimws(names(table))
  refuse <- function(what, names) if (length(names)) stop(what, toString(dQuote(names, FALSE)), call. = FALSE)
  refuse("The table lacks ", setdiff(wanted, found))
  refuse("The table has several columns called ", intersect(wanted, found[duplicated(found)]))
  stats::setNames(table[match(wanted, found)], wanted)
}

numbers <- function(table, wanted) {
  values <- vapply(columns(table, wanted), function(column) {
    if (is.numeric(column)) return(as.numeric(column))
    text <- trimws(as.character(column))
    parsed <- suppressWarnings(as.numeric(text))
    wrong <- is.na(parsed) & !is.na(text) & !text %in% c("", "NaN")
    if (any(wrong)) stop('"', text[wrong][1], '" is not a number.', call. = FALSE)
    parsed
  }, numeric(nrow(table)))
  matrix(values, nrow(table), dimnames = list(NULL, wanted))
}

to_raw <- function(x, scale) if (scale %in% names(LOG_BASES)) LOG_BASES[[scale]]^x else x

divide <- function(x, sizes, scale) {
  if (any(sizes <= 0, na.rm = TRUE)) {
    stop("The internal standard or the sample factor is not positive in some rows.", call. = FALSE)
  }
  if (scale %in% names(LOG_BASES)) x - log(sizes, LOG_BASES[[scale]]) else x / sizes
}

dilution <- function(raw, step) {
  if (step$method == "pqn") {
    reference <- unlist(step$reference)
    raw <- sweep(raw, 2, ifelse(reference > 0, reference, NA), "/")
  }
  sizes <- if (step$method == "total") {
    rowSums(raw, na.rm = TRUE)
  } else {
    apply(raw, 1, function(row) stats::median(row[!is.na(row) & row > 0]))
  }
  ifelse(!is.na(sizes) & sizes > 0, sizes / step$typical, 1)
}

# Samples x the panel's features, as its coefficients expect them.
prepare_features <- function(panel, table) {
  steps <- panel$preparation
  scale <- steps$intensity_scale
  ids <- field(panel$features, "id")
  x <- numbers(table, ids[field(panel$features, "required")])
  if (steps$zeros == "absent" || steps$transform$method == "log") x[which(x == 0)] <- NA
  if (steps$transform$method == "log" && any(x < 0, na.rm = TRUE)) stop("Negative values have no log.", call. = FALSE)
  sizes <- rep(1, nrow(x))
  if (length(standards <- unlist(steps$internal_standard$features))) {
    sizes <- exp(rowMeans(log(to_raw(x[, standards, drop = FALSE], scale)))) / steps$internal_standard$typical
  }
  if (!is.na(steps$sample_factor$column)) {
    sizes <- sizes * numbers(table, steps$sample_factor$column)[, 1] / steps$sample_factor$typical
  }
  x <- divide(x, sizes, scale)
  if (scale == "unknown") scale <- "log2"  # on logs, PQN is the same shift in any base
  for (step in steps$normalisations) {
    own <- x[, unlist(step$features), drop = FALSE]
    x[, colnames(own)] <- divide(own, dilution(to_raw(own, scale), step), scale)
  }
  x <- x[, field(panel$model$features, "id"), drop = FALSE]
  gaps <- which(is.na(x))
  x[gaps] <- field(panel$features, "fill")[match(colnames(x), ids)][col(x)[gaps]]
  x[is.na(sizes), ] <- NA
  offset <- steps$transform$offset
  switch(steps$transform$method, none = x, log = log2(x), glog = asinh(x / offset) / log(2) + log2(offset / 2))
}

clinical_score <- function(term, table) {
  coefficients <- unlist(term$coefficients)
  if (is.list(term$levels)) {
    levels <- unlist(term$levels)
    given <- columns(table, term$name)[[1]]
    code <- if (is.character(given) || is.factor(given)) {
      match(trimws(given), levels)
    } else {
      match(given, utils::type.convert(levels, as.is = TRUE))
    }
    new <- is.na(code) & !is.na(given) & trimws(given) != ""
    if (any(new)) stop('"', term$name, '" has the new level "', given[new][1], '".', call. = FALSE)
    c(0, coefficients)[code]
  } else {
    numbers(table, term$name)[, 1] * coefficients
  }
}

# The rows whose clinical quantity is past the limits, or all if the others show it to be in another unit.
# Where the file holds no range, the rows whose clinical values alone give implausible odds.
out_of_range <- function(term, table, clinical_log_odds) {
  values <- numbers(table, term$name)[, 1]
  range <- term[["range"]]
  if (is.list(range)) {
    outside <- values < range$low | values > range$high
    rest <- stats::median(values[which(!outside)])
    if (any(outside, na.rm = TRUE) && isTRUE(rest < range$min || rest > range$max)) outside <- !is.na(values)
  } else {
    outside <- abs(clinical_log_odds) > IMPLAUSIBLE_LOG_ODDS
  }
  rows <- which(outside)
  if (length(rows)) {
    warning('No call for the rows whose "', term$name, '" is out of the training range: ',
            toString(rownames(table)[rows]), call. = FALSE)
  }
  rows
}

# The probability of the event within the horizon; NA where that reaches beyond the training follow-up.
risk_within <- function(outcome, score, table, horizon) {
  baseline <- outcome$baseline
  if (!isTRUE(horizon > 0 & horizon <= baseline$end - baseline$start)) {
    stop("The horizon must be above 0 and within the training follow-up.", call. = FALSE)
  }
  hazard_at <- function(times) c(0, unlist(baseline$cumulative))[findInterval(times, unlist(baseline$times)) + 1]
  if (is.na(outcome$entry)) return(-expm1(-hazard_at(horizon) * exp(score)))
  entry <- numbers(table, outcome$entry)[, 1]
  beyond <- which(entry < baseline$start | entry + horizon > baseline$end)
  if (length(beyond)) {
    warning("No risk for the rows beyond the training follow-up: ", toString(rownames(table)[beyond]), call. = FALSE)
  }
  hazard <- hazard_at(entry + horizon) - hazard_at(entry)
  if (length(baseline$horizons)) { # the hazard may follow the time since entry too
    hazard <- hazard * approx(unlist(baseline$horizons), unlist(baseline$observed_to_expected), horizon, rule = 2)$y
  }
  replace(-expm1(-hazard * exp(score)), beyond, NA)
}

# A row per row of `table`: the log odds, the probability of being a case, and the call; or the log hazard ratio, the
# risk and the risk group.
score_panel <- function(panel, table, horizon = panel$outcome$horizon) {
  table <- as.data.frame(table, check.names = FALSE)
  model <- panel$model
  coefficients <- field(model$features, "coefficient")
  baseline <- model$intercept
  for (term in model$clinical) baseline <- baseline + clinical_score(term, table)
  score <- baseline + drop(prepare_features(panel, table) %*% coefficients)
  if (anyNA(score)) {
    warning("No score for the rows that lack a clinical value, the sample factor or the internal standard: ",
            toString(rownames(table)[is.na(score)]), call. = FALSE)
  }
  called <- score
  average_features <- sum(coefficients * unlist(panel$shift$panel$means)) / 2
  for (term in model$clinical) {
    if (!is.list(term$levels)) called[out_of_range(term, table, baseline + average_features)] <- NA
  }
  if (identical(panel$outcome$kind, "survival")) {
    risk <- risk_within(panel$outcome, called, table, horizon)
    risk_group <- c("low", "middle", "high")[findInterval(called, unlist(panel$outcome$tertiles)) + 1]
    return(data.frame(score, risk, risk_group, row.names = rownames(table)))
  }
  probability <- stats::plogis(called)
  predicted <- ifelse(probability >= model$cutoff, panel$outcome$case, panel$outcome$reference)
  data.frame(score, probability, predicted, row.names = rownames(table))
}

read_table <- function(path) {
  table <- utils::read.csv(path, check.names = FALSE, colClasses = "character", encoding = "UTF-8")
  cells <- lapply(table[-1], utils::type.convert, as.is = TRUE, tryLogical = FALSE)
  data.frame(stats::setNames(cells, names(table)[-1]), row.names = table[[1]], check.names = FALSE)
}

if (sys.nframe() == 0) {
  paths <- commandArgs(trailingOnly = TRUE)
  if (!length(paths) %in% 2:3) stop("Usage: Rscript score_panel.R panel.json table.csv [samples.csv]", call. = FALSE)
  table <- read_table(paths[2])
  if (length(paths) == 3) {
    sheet <- read_table(paths[3])
    table <- cbind(table, sheet[match(rownames(table), rownames(sheet)), !names(sheet) %in% names(table), drop = FALSE])
  }
  scores <- score_panel(read_panel(paths[1]), table)
  quoted <- function(text) ifelse(is.na(text), "NA", paste0('"', gsub('"', '""', text, fixed = TRUE), '"'))
  digits <- function(x) sprintf("%.17g", x)
  rows <- paste(quoted(rownames(scores)), digits(scores$score), digits(scores[[2]]), quoted(scores[[3]]), sep = ",")
  writeLines(c(paste(c("sample", names(scores)), collapse = ","), rows), useBytes = TRUE)
}

# The cross-check of a formula, by the calls that a user of R would make. crosscheck.R sources it.

MOST_FITTED <- 20 # a feature costs lmerTest and emmeans about a tenth of a second

# Numbers where a column holds nothing else, unless it is named as a factor.
typed <- function(sheet, factors) {
  for (name in names(sheet)) {
    numbers <- suppressWarnings(as.numeric(sheet[[name]]))
    if (anyNA(numbers)) {
      sheet[[name]] <- factor(sheet[[name]])
    } else if (name %in% factors) {
      sheet[[name]] <- factor(sheet[[name]], unique(sheet[[name]][order(numbers)]))
    } else {
      sheet[[name]] <- numbers
    }
  }
  sheet
}

# Features from all over the table. Where gaps empty a cell, R's coefficients change their meaning and metabostat's
# are missing, so those features are passed over.
some_features <- function(X, fixed) {
  rank <- qr(fixed)$rank
  usable <- function(y) {
    seen <- !is.na(y)
    mean(seen) >= 0.5 && sum(seen) > rank + 1 && stats::sd(y[seen]) > 0 && qr(fixed[seen, , drop = FALSE])$rank == rank
  }
  names <- colnames(X)[apply(X, 2, usable)]
  if (!length(names)) fail("no feature has enough values for this formula")
  names[unique(round(seq(1, length(names), length.out = MOST_FITTED)))]
}

fit_formula <- function(y, formula, sheet) {
  sheet$.feature <- y
  if (!has_random_terms(formula)) return(do.call(stats::lm, list(formula, sheet)))
  control <- lme4::lmerControl(check.scaleX = "ignore", optCtrl = CLOSE_SEARCH)
  suppressWarnings(suppressMessages(do.call(lmerTest::lmer, list(formula, sheet, control = control))))
}

is_random <- function(formula) {
  vapply(labels(stats::terms(formula)), function(label) as.character(str2lang(label))[1] %in% c("|", "||"), NA)
}

has_random_terms <- function(formula) any(is_random(formula))

fixed_part <- function(formula) {
  terms <- stats::terms(formula)
  fixed <- labels(terms)[!is_random(formula)]
  stats::reformulate(fixed, intercept = attr(terms, "intercept") == 1, env = environment(formula))
}

# From a list of columns for each feature to a matrix, rows x features, for each column.
by_feature <- function(models, read) {
  found <- lapply(models, read)
  sapply(names(found[[1]]), function(name) bare(do.call(cbind, lapply(found, `[[`, name))), simplify = FALSE)
}

log_p <- function(p) log(pmax(p, 1e-300))

coefficient_values <- function(models) {
  values <- by_feature(models, function(model) {
    table <- stats::coef(summary(model))
    df <- if ("df" %in% colnames(table)) table[, "df"] else rep(model$df.residual, nrow(table))
    list(estimate = table[, "Estimate"], se = table[, "Std. Error"], df = df, log_p = log_p(table[, "Pr(>|t|)"]))
  })
  c(values, list(names = rownames(stats::coef(summary(models[[1]])))))
}

mixed_term_values <- function(models) {
  tables <- lapply(models, function(model) suppressMessages(stats::anova(model)))
  values <- by_feature(tables, function(table) {
    list(f = table$`F value`, df = table$NumDF, df_residual = table$DenDF, log_p = log_p(table$`Pr(>F)`))
  })
  c(values, list(names = rownames(tables[[1]])))
}

# Type III tests: each term is dropped from the model whose factors are coded to sum to zero.
linear_term_values <- function(X, formula, sheet) {
  before <- options(contrasts = c("contr.sum", "contr.poly"))
  on.exit(options(before))
  terms <- labels(stats::terms(formula))
  values <- by_feature(asplit(X, 2), function(y) {
    model <- fit_formula(as.vector(y), formula, sheet)
    if (anyNA(stats::coef(model))) stop("drop1 has no type III test where cells are empty")
    table <- stats::drop1(model, terms, test = "F")[-1, ]
    list(f = table$`F value`, df = table$Df, df_residual = 0 * table$Df + model$df.residual, log_p = log_p(table$`Pr(>F)`))
  })
  c(values, list(names = terms))
}

marginal_values <- function(models, compared) {
  by_feature(models, function(model) {
    by <- if (length(compared) > 1) compared[2]
    grid <- suppressMessages(emmeans::emmeans(model, compared[1], by, lmer.df = "satterthwaite"))
    means <- summary(grid)
    pairs <- summary(emmeans::contrast(grid, "pairwise"), adjust = "none")
    list(
      mean_estimate = means$emmean, mean_se = means$SE, mean_df = means$df,
      estimate = -pairs$estimate, se = pairs$SE, df = pairs$df, log_p = log_p(pairs$p.value)
    )
  })
}

formula_fits <- function(X, sheet, settings) {
  formula <- stats::as.formula(paste(".feature ~", settings$formula), asNamespace("splines"))
  columns <- sorted(intersect(all.vars(formula), names(sheet)))
  rows <- stats::complete.cases(sheet[columns])
  X <- X[rows, , drop = FALSE]
  data <- describe(X, sheet[rows, , drop = FALSE], columns)
  sheet <- typed(sheet[rows, columns, drop = FALSE], settings$factor)
  factors <- names(Filter(is.factor, sheet))
  X <- X[, some_features(X, stats::model.matrix(fixed_part(formula), sheet)), drop = FALSE]
  if (settings$intensity_scale == "raw" && min(X, na.rm = TRUE) > 0) X <- log2(X)
  compared <- utils::head(intersect(all.vars(fixed_part(formula)), factors), 2)

  is_mixed <- has_random_terms(formula)
  package <- if (is_mixed) "lmerTest" else "stats"
  delayedAssign("models", lapply(asplit(X, 2), function(y) fit_formula(as.vector(y), formula, sheet)))
  results <- list(
    attempt(coefficient_values(models), package),
    attempt(if (is_mixed) mixed_term_values(models) else linear_term_values(X, formula, sheet), package),
    if (length(compared)) attempt(marginal_values(models, compared), "emmeans")
  )
  names(results) <- paste0(if (is_mixed) "lmer" else "lm", c("", "_terms", "_means"))
  about <- list(fitted = colnames(X), compared = compared, factors = factors, levels = unname(lapply(sheet[factors], levels)))
  list(data = c(data, about, list(n_components = 1)), results = Filter(Negate(is.null), results))
}

# lm or lmerTest for each column of a table. Python builds every column, so no text of a user's becomes a formula.

CLOSE_SEARCH <- list(xtol_abs = 1e-10, xtol_rel = 1e-10, ftol_abs = 1e-13) # lme4's own stops near the fourth digit

# lmerTest's covariance, differentiated along directions in which the variance parameters are uncorrelated.
covariance_slopes <- function(model) {
  axes <- eigen(model@vcov_varpar / 2, symmetric = TRUE)
  roots <- axes$vectors %*% diag(sqrt(pmax(axes$values, 0)), length(axes$values))
  matrix(unlist(model@Jac_list), ncol = length(model@Jac_list)) %*% roots
}

# `random` holds the `effects` (a matrix) and the `groups` of each random term, under names such as g0.
fit_mixed <- function(y, X, random) {
  frame <- data.frame(y = y)
  frame$X <- X
  observed <- lapply(random, function(term) colSums(term$effects[!is.na(y), , drop = FALSE] != 0) > 0)
  for (name in names(random)) {
    frame[[name]] <- factor(random[[name]]$groups)
    frame[[paste0("Z", name)]] <- random[[name]]$effects[, observed[[name]], drop = FALSE]
  }
  formula <- stats::reformulate(c("0", "X", sprintf("(0 + Z%s | %s)", names(random), names(random))), "y")
  control <- lme4::lmerControl(check.scaleX = "ignore", check.conv.singular = "ignore", optCtrl = CLOSE_SEARCH)
  model <- lmerTest::lmer(formula, droplevels(frame[!is.na(y), ]), control = control)
  components <- rep(NA_real_, length(unlist(observed)))
  components[unlist(observed)] <- unlist(lapply(lme4::VarCorr(model)[names(random)], diag))
  list(
    coefficients = unname(lme4::fixef(model)), unscaled = as.vector(model@vcov_beta) / model@sigma^2,
    variance = model@sigma^2, slopes = covariance_slopes(model), components = components
  )
}

fit_linear <- function(y, X) {
  model <- stats::lm(y ~ 0 + X, na.action = stats::na.omit)
  list(
    coefficients = unname(stats::coef(model)), unscaled = as.vector(chol2inv(qr.R(model$qr))),
    variance = sum(model$residuals^2) / model$df.residual
  )
}

# `kept` is features x columns of X: those that a feature's gaps leave independent. `random` is empty for lm.
fit_table <- function(Y, X, kept, random) {
  fits <- lapply(seq_len(ncol(Y)), function(j) {
    warned <- ""
    columns <- X[, kept[j, ], drop = FALSE]
    fit <- withCallingHandlers(
      tryCatch(
        if (length(random)) fit_mixed(Y[, j], columns, random) else fit_linear(Y[, j], columns),
        error = function(condition) list(error = conditionMessage(condition))
      ),
      warning = function(condition) {
        # A search as close as ours may end in rounding error, which is no fault.
        if (!grepl("ROUNDOFF", conditionMessage(condition))) warned <<- conditionMessage(condition)
        invokeRestart("muffleWarning")
      }
    )
    c(fit, list(warning = warned))
  })
  stats::setNames(fits, seq_along(fits))
}

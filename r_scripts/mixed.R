# lm or lmerTest for each column of a table. Python builds the fixed columns, and names every other variable by a
# stand-in, so the only text that becomes a formula here is its own: "(1 + v1 | g0)".

CLOSE_SEARCH <- list(xtol_abs = 1e-10, xtol_rel = 1e-10, ftol_abs = 1e-13) # lme4's own stops near the fourth digit

# lmerTest's covariance, differentiated along directions in which the variance parameters are uncorrelated.
covariance_slopes <- function(model) {
  axes <- eigen(model@vcov_varpar / 2, symmetric = TRUE)
  roots <- axes$vectors %*% diag(sqrt(pmax(axes$values, 0)), length(axes$values))
  matrix(unlist(model@Jac_list), ncol = length(model@Jac_list)) %*% roots
}

fit_mixed <- function(y, X, random, variables) {
  frame <- data.frame(y = y)
  frame$X <- X
  for (name in names(variables)) frame[[name]] <- variables[[name]]
  frame <- droplevels(frame[!is.na(y), ])
  control <- lme4::lmerControl(check.scaleX = "ignore", check.conv.singular = "ignore", optCtrl = CLOSE_SEARCH)
  model <- lmerTest::lmer(stats::as.formula(paste("y ~ 0 + X +", random)), frame, control = control)
  list(
    coefficients = unname(lme4::fixef(model)), unscaled = as.vector(model@vcov_beta) / model@sigma^2,
    variance = model@sigma^2, slopes = covariance_slopes(model)
  )
}

fit_linear <- function(y, X) {
  model <- stats::lm(y ~ 0 + X, na.action = stats::na.omit)
  list(
    coefficients = unname(stats::coef(model)), unscaled = as.vector(chol2inv(qr.R(model$qr))),
    variance = sum(model$residuals^2) / model$df.residual
  )
}

# `kept` is features x columns of X: those that a feature's gaps leave independent. `random` is "" for lm.
fit_table <- function(Y, X, kept, random, variables) {
  fits <- lapply(seq_len(ncol(Y)), function(j) {
    warned <- ""
    columns <- X[, kept[j, ], drop = FALSE]
    fit <- withCallingHandlers(
      tryCatch(
        if (nzchar(random)) fit_mixed(Y[, j], columns, random, variables) else fit_linear(Y[, j], columns),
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

# LASSO, ridge and elastic-net regression, logistic, linear or Cox, with the penalized package.
#
# Z holds standardised columns, y is 0 or 1, a standardised quantity or the columns of Surv, and folds are labelled
# from 0. A solution is accepted only when it meets the optimality conditions on every column, since penalized can
# report convergence without them.

OPTIMALITY <- 1e-8 # largest accepted slope of the objective, as a share of lambda1 once that is above 1
TIE_BREAK <- 1e-9 # a ridge too small to see, for columns that coincide and make penalized's Newton step singular
ROUNDS <- 60
NEWTON_STEPS <- 100

# Events x samples: each sample's share of the risk at each event, with Breslow's ties.
risk_shares <- function(y, predictor) {
  times <- y[y[, ncol(y)] == 1, ncol(y) - 1]
  at_risk <- outer(times, y[, ncol(y) - 1], "<=") & outer(times, if (ncol(y) == 3) y[, 1] else rep(-Inf, nrow(y)), ">")
  risks <- sweep(at_risk, 2, exp(predictor - max(predictor)), "*")
  risks / rowSums(risks)
}

# `information` is that of the columns D, whose first is the intercept's. For a quantity, penalized's objective has
# minus half the squared errors in place of the log-likelihood. In a Cox model the intercept stays at zero.
FAMILIES <- list(
  logistic = list(
    intercept = function(y) stats::qlogis(mean(y)),
    residuals = function(y, predictor) y - stats::plogis(predictor),
    information = function(y, predictor, D) crossprod(D, D * stats::dlogis(predictor)),
    loglik = function(y, predictor) sum(stats::plogis((2 * y - 1) * predictor, log.p = TRUE))
  ),
  linear = list(
    intercept = mean,
    residuals = function(y, predictor) y - predictor,
    information = function(y, predictor, D) crossprod(D),
    loglik = function(y, predictor) -sum((y - predictor)^2) / 2
  ),
  cox = list(
    intercept = function(y) 0,
    residuals = function(y, predictor) y[, ncol(y)] - colSums(risk_shares(y, predictor)),
    information = function(y, predictor, D) {
      shares <- risk_shares(y, predictor)
      crossprod(D, D * colSums(shares)) - crossprod(shares %*% D) + diag(seq_len(ncol(D)) == 1, ncol(D))
    },
    loglik = function(y, predictor) sum(log(diag(risk_shares(y, predictor)[, y[, ncol(y)] == 1, drop = FALSE])))
  )
)

null_model <- function(Z, y, family) {
  list(intercept = FAMILIES[[family]]$intercept(y), coef = numeric(ncol(Z)), family = family)
}

rows_of <- function(y, rows) if (is.matrix(y)) y[rows, , drop = FALSE] else y[rows]

linear_predictor <- function(model, Z) {
  used <- model$coef != 0
  model$intercept + drop(Z[, used, drop = FALSE] %*% model$coef[used])
}

residuals_of <- function(model, Z, y) FAMILIES[[model$family]]$residuals(y, linear_predictor(model, Z))

log_likelihood <- function(model, Z, y) FAMILIES[[model$family]]$loglik(y, linear_predictor(model, Z))

largest_penalty <- function(Z, y, family = "logistic") {
  max(abs(crossprod(Z, residuals_of(null_model(Z, y, family), Z, y))))
}

# On two rows, as in the folds of a 2 v 2 study, penalized's pure LASSO never returns, whatever maxiter is.
safe_ridge <- function(lambda2, n_rows) if (n_rows > 2) lambda2 else max(lambda2, TIE_BREAK)

# One call of penalized from a starting model. It centres the columns itself, and starts from the centred intercept.
run_penalized <- function(Z, y, lambda1, lambda2, start) {
  before <- options(show.error.messages = FALSE) # it prints the errors that it catches and raises again
  on.exit(options(before))
  if (start$family == "cox") {
    times <- do.call(survival::Surv, unname(as.list(as.data.frame(y))))
    return(penalized::penalized(times, Z,
      lambda1 = lambda1, lambda2 = lambda2, model = "cox", standardize = FALSE, trace = FALSE, startbeta = start$coef,
      epsilon = 1e-12, maxiter = 2000
    ))
  }
  penalized::penalized(y, Z,
    lambda1 = lambda1, lambda2 = safe_ridge(lambda2, nrow(Z)), model = start$family, standardize = FALSE, trace = FALSE,
    startbeta = start$coef, startgamma = start$intercept + sum(colMeans(Z) * start$coef),
    epsilon = 1e-12, maxiter = 2000
  )
}

as_model <- function(object) {
  list(intercept = sum(object@unpenalized), coef = unname(object@penalized), family = object@model)
}

# How far the intercept and each coefficient are from optimal, and the slope of the likelihood in each coefficient.
optimality <- function(model, Z, y, lambda1, lambda2) {
  residuals <- residuals_of(model, Z, y)
  slope <- drop(crossprod(Z, residuals)) - lambda2 * model$coef
  gaps <- ifelse(model$coef == 0, abs(slope) - lambda1, abs(slope - lambda1 * sign(model$coef)))
  list(slope = abs(slope), gap = max(abs(sum(residuals)), gaps))
}

# penalized's gradient steps stall between columns that nearly coincide, as an ion and its isotope can. Newton steps
# on the coefficients in the model finish from there. Each is cut short where a coefficient reaches zero.
finish <- function(model, Z, y, lambda1, lambda2, limit) {
  for (step in seq_len(NEWTON_STEPS)) {
    residuals <- residuals_of(model, Z, y)
    slope <- drop(crossprod(Z, residuals)) - lambda2 * model$coef
    signs <- sign(model$coef)
    if (max(abs(sum(residuals)), abs(slope - lambda1 * signs)[signs != 0]) < limit / 100) {
      entering <- which.max(abs(slope) * (signs == 0))
      if (signs[entering] != 0 || abs(slope[entering]) <= lambda1 + limit / 100) break
      signs[entering] <- sign(slope[entering])
    }
    used <- which(signs != 0)
    D <- cbind(1, Z[, used, drop = FALSE])
    curvature <- FAMILIES[[model$family]]$information(y, linear_predictor(model, Z), D) +
      diag(c(0, rep(lambda2, length(used))) + TIE_BREAK, ncol(D))
    move <- solve(curvature, c(sum(residuals), slope[used] - lambda1 * signs[used]), tol = 0)
    room <- ifelse(move[-1] * signs[used] < 0, -model$coef[used] / move[-1], Inf)
    share <- min(1, room, 2 / max(abs(D %*% move))) # far from the optimum, a full step overshoots
    model$coef[used] <- ifelse(room <= share, 0, model$coef[used] + share * move[-1])
    model$intercept <- model$intercept + share * move[[1]]
  }
  model
}

# penalized costs time for every column, so it is given those in the model and those that are about to enter.
solve_from <- function(model, Z, y, lambda1, lambda2) {
  limit <- OPTIMALITY * max(1, lambda1)
  ridge <- lambda2
  for (round in seq_len(ROUNDS)) {
    state <- optimality(model, Z, y, lambda1, lambda2)
    if (state$gap <= limit) return(model)
    used <- model$coef != 0 | lambda1 == 0
    waiting <- which(!used & state$slope > 0.9 * lambda1)
    used[utils::head(waiting[order(-state$slope[waiting])], max(50, sum(used)))] <- TRUE
    # On two rows all columns are collinear, and the LASSO takes the one that differs most.
    if (nrow(Z) == 2 && lambda2 == 0) used <- seq_along(used) == which.max(abs(Z[1, ] - Z[2, ]))
    if (!any(used)) return(null_model(Z, y, model$family))
    start <- list(intercept = model$intercept, coef = model$coef[used], family = model$family)
    found <- tryCatch(as_model(run_penalized(Z[, used, drop = FALSE], y, lambda1, ridge, start)), error = function(e) {
      if (!grepl("inversion|singular", conditionMessage(e))) stop(e)
    })
    if (is.null(found) || !all(is.finite(c(found$intercept, found$coef)))) {
      ridge <- max(ridge * 10, TIE_BREAK)
      next
    }
    ridge <- if (ridge > max(lambda2, TIE_BREAK)) max(lambda2, TIE_BREAK) else ridge
    model$intercept <- found$intercept
    model$coef[used] <- found$coef
    stalled <- optimality(found, Z[, used, drop = FALSE], y, lambda1, lambda2)$gap > limit
    if (stalled && lambda1 > 0) model <- finish(model, Z, y, lambda1, lambda2, limit)
  }
  stop(sprintf("penalized did not converge at lambda1 = %g, lambda2 = %g. Use a larger penalty.", lambda1, lambda2))
}

models_along <- function(Z, y, grid, lambda2, family = "logistic") {
  model <- null_model(Z, y, family)
  lapply(grid, function(lambda1) model <<- solve_from(model, Z, y, lambda1, lambda2))
}

path <- function(Z, y, grid, lambda2, family = "logistic") {
  models <- models_along(Z, y, grid, lambda2, family)
  list(intercepts = sapply(models, `[[`, "intercept"), coefs = do.call(rbind, lapply(models, `[[`, "coef")))
}

# Coefficients at one penalty, and penalized's own object for all the columns.
fit <- function(Z, y, lambda1, lambda2, family = "logistic") {
  top <- largest_penalty(Z, y, family)
  steps <- if (lambda1 > 0 && lambda1 < top) top / 2^seq_len(floor(log2(top / lambda1)))
  model <- utils::tail(models_along(Z, y, c(steps, lambda1), lambda2, family), 1)[[1]]
  if (family == "logistic" && lambda1 + lambda2 == 0 && all((linear_predictor(model, Z) > 0) == y)) {
    stop("the model separates the classes, so without a penalty its coefficients are infinite. Give a penalty.")
  }
  object <- tryCatch(
    run_penalized(Z, y, lambda1, lambda2, model),
    error = function(e) run_penalized(Z, y, lambda1, lambda2 + TIE_BREAK, model)
  )
  # The formulas would carry this frame, data and all, into every saved copy.
  if (!is.null(object@formula$unpenalized)) environment(object@formula$unpenalized) <- globalenv()
  c(model, list(r_object = object))
}

# The held-out log-likelihood at each penalty, summed over all samples, as penalized::cvl defines it. For Cox it is
# what the held-out samples add to the partial log-likelihood of the others.
cv_loglik <- function(Z, y, grid, folds, lambda2, stop_early = FALSE, family = "logistic") {
  parts <- lapply(unique(folds), function(fold) {
    out <- folds == fold
    list(Z = Z[!out, , drop = FALSE], y = rows_of(y, !out), new_Z = Z[out, , drop = FALSE], new_y = rows_of(y, out))
  })
  held_out <- function(model, part) {
    if (family != "cox") return(log_likelihood(model, part$new_Z, part$new_y))
    log_likelihood(model, Z, y) - log_likelihood(model, part$Z, part$y)
  }
  models <- lapply(parts, function(part) null_model(part$Z, part$y, family))
  scores <- numeric()
  for (lambda1 in grid) {
    models <- Map(function(model, part) solve_from(model, part$Z, part$y, lambda1, lambda2), models, parts)
    scores <- c(scores, sum(mapply(held_out, models, parts)))
    if (stop_early && past_best(scores, if (family == "cox") 1.01 else 1.1)) break
  }
  scores
}

# The position of the highest score. A tie goes to the simpler model.
best_score <- function(scores) which(scores >= max(scores) - 1e-6)[1]

# Whether the last score is five penalties past the best, and so many times as low.
past_best <- function(scores, deterioration = 1.1) {
  best <- best_score(scores)
  length(scores) >= best + 5 && scores[length(scores)] < deterioration * scores[best]
}

opt_l1 <- function(Z, y, folds, low, high, lambda2) {
  before <- options(show.error.messages = FALSE)
  on.exit(options(before))
  search <- function(ridge) {
    penalized::optL1(y, Z,
      minlambda1 = low, maxlambda1 = high, lambda2 = safe_ridge(ridge, length(y) - max(table(folds))), model = "logistic",
      fold = match(folds, sort(unique(folds))), standardize = FALSE, trace = FALSE,
      maxiter = 5000 # its default never ends where a fit stalls
    )
  }
  best <- tryCatch(search(lambda2), error = function(e) search(lambda2 + TIE_BREAK))
  # It scores a trial that stalls as the worst, and can then settle on a slope.
  around <- cv_loglik(Z, y, pmin(pmax(best$lambda * c(1.05, 1, 0.95), low), high), folds, lambda2)
  if (!is.finite(best$cvl) || max(around) > around[2] + 0.25) {
    stop('optL1 did not converge, as happens where features nearly coincide. Use criterion="cv".')
  }
  best$lambda
}

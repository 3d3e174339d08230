# Two R methods for r_arms.py. Each is a fit(x, y) and a predict(model, x); glmnet also says what it selected.

fit_forest <- function(x, y) ranger::ranger(x = x, y = y, probability = TRUE, num.trees = 300, num.threads = 1)

predict_forest <- function(model, x) predict(model, data = x, num.threads = 1)$predictions

fit_glmnet <- function(x, y) glmnet::cv.glmnet(x, y, family = "binomial", alpha = 0.5, nfolds = 5, nlambda = 30)

predict_glmnet <- function(model, x) predict(model, x, s = "lambda.min", type = "response")

selected_glmnet <- function(model) {
  coefficients <- coef(model, s = "lambda.min")[-1, 1]
  names(coefficients)[coefficients != 0]
}

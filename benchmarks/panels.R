# glmnet at lambda.1se, for benchmarks/panels.py.
glmnet_1se <- function(x, y, folds, new) {
  fit <- suppressWarnings(glmnet::cv.glmnet(x, y, family = "binomial", foldid = folds))
  list(score = as.numeric(predict(fit, new, s = "lambda.1se")), size = sum(coef(fit, s = "lambda.1se")[-1] != 0))
}

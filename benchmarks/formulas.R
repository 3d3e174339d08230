# The CPU time of R's ways to fit `group * time` to each column of Y. Each gives the tests that metabostat gives.

seconds <- function(work) sum(system.time(work)[c("user.self", "sys.self")])

time_lmertest <- function(Y, sheet, formula) {
  formula <- as.formula(paste("y ~", formula))
  one <- function(y) {
    model <- suppressMessages(lmerTest::lmer(formula, cbind(sheet, y = y)))
    list(suppressMessages(anova(model)), coef(summary(model)))
  }
  one(Y[, 1])
  seconds(apply(Y, 2, one))
}

time_limma <- function(Y, sheet, fixed, block = NULL) {
  design <- model.matrix(as.formula(paste("~", fixed)), sheet)
  loadNamespace("limma")
  seconds({
    correlation <- if (length(block)) limma::duplicateCorrelation(t(Y), design, block = block)$consensus.correlation
    limma::eBayes(limma::lmFit(t(Y), design, block = block, correlation = correlation))
  })
}

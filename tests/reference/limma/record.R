# Records limma's moderated tests of three synthetic tables. With limma and jsonlite installed, in this folder:
#   Rscript record.R
library(limma)
set.seed(1)
sheet <- data.frame(group = rep(c("a", "b", "c"), c(4, 4, 3)), age = round(runif(11, 20, 70)))
design <- model.matrix(~ group + age, sheet)

record <- function(sds, gaps) {
  Y <- round(12 + matrix(rnorm(40 * 11), 40) * sds + outer(1:40 <= 5, sheet$group == "b"), 4)
  # The first sample of each group stays, so that no coefficient changes its meaning.
  Y[runif(length(Y)) < gaps & !col(Y) %in% c(1, 5, 9)] <- NA
  if (gaps > 0) Y[40, -c(1, 2, 5, 9)] <- NA # no residual degrees of freedom
  fit <- eBayes(lmFit(Y, design))
  limits <- topTable(fit, "groupb", Inf, sort.by = "none", confint = TRUE)
  list(
    values = Y, p = unname(fit$p.value), low = limits$CI.L, prior_df = min(fit$df.prior, 1e99),
    p_group = if (gaps == 0) topTable(fit, c("groupb", "groupc"), Inf, sort.by = "none")$P.Value else NA
  )
}

runs <- list(
  complete = record(0.4 / sqrt(rchisq(40, 5) / 5), 0),
  gaps = record(0.4 / sqrt(rchisq(40, 5) / 5), 0.15),
  one_variance = record(rep(0.4, 40), 0)
)
recorded <- list(limma = format(packageVersion("limma")), R = format(getRversion()), sheet = as.list(sheet), runs = runs)
jsonlite::write_json(recorded, "runs.json", auto_unbox = TRUE, digits = 12, na = "null")

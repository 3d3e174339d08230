# The effect of the group on each log2 feature, adjusted for covariates. python_to_r.py calls it.
adjusted_effects <- function(study, group, reference, covariates) {
  sheet <- study$samples[rownames(study$intensities), c(group, covariates)]
  sheet[[group]] <- relevel(factor(sheet[[group]]), reference)
  effects <- apply(log2(study$intensities), 2, function(intensity) {
    coef(summary(lm(intensity ~ ., data = sheet)))[2, c("Estimate", "Pr(>|t|)")]
  })
  data.frame(adjusted_effect = effects["Estimate", ], adjusted_q = p.adjust(effects["Pr(>|t|)", ], "BH"))
}

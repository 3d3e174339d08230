# What R makes of a formula, by its ordinary calls.
library(splines)

# For each formula, the columns that lm would get; or none, where R refuses it.
matrices_of <- function(sheet, formulas) {
  found <- lapply(formulas, function(formula) {
    tryCatch({
      frame <- model.frame(as.formula(paste("~", formula)), sheet, drop.unused.levels = TRUE)
      X <- model.matrix(terms(frame), frame)
      list(names = as.list(colnames(X)), values = matrix(X, nrow(X)))
    }, error = function(condition) list(error = conditionMessage(condition)))
  })
  setNames(found, seq_along(found))
}

fit_one <- function(sheet, y, formula) {
  sheet$y <- y
  formula <- as.formula(paste("y ~", formula))
  if (!any(c("|", "||") %in% all.names(formula))) return(do.call(lm, list(formula, sheet)))
  close <- lme4::lmerControl(optCtrl = list(xtol_abs = 1e-10, xtol_rel = 1e-10, ftol_abs = 1e-13))
  suppressMessages(do.call(lmerTest::lmer, list(formula, sheet, control = close)))
}

# f, its two degrees of freedom and p, by term.
terms_of <- function(sheet, y, formula) {
  table <- suppressMessages(anova(fit_one(sheet, y, formula)))
  data.frame(f = table$`F value`, df = table$NumDF, df_residual = table$DenDF, p = table$`Pr(>F)`, row.names = rownames(table))
}

means_of <- function(sheet, y, formula, specs, at = list()) {
  model <- fit_one(sheet, y, formula)
  grid <- suppressMessages(emmeans::emmeans(model, as.formula(specs), at = at, lmer.df = "satterthwaite"))
  found <- summary(grid)
  data.frame(estimate = found$emmean, se = found$SE, df = found$df, low = found$lower.CL)
}

contrasts_of <- function(sheet, y, formula, specs) {
  grid <- suppressMessages(emmeans::emmeans(fit_one(sheet, y, formula), as.formula(specs)))
  found <- summary(emmeans::contrast(grid, "pairwise"), adjust = "none")
  data.frame(estimate = -found$estimate, se = found$SE, p = found$p.value)
}

sds_of <- function(sheet, y, formula) {
  found <- as.data.frame(lme4::VarCorr(fit_one(sheet, y, formula)))
  found <- found[is.na(found$var2), ]
  slope <- ifelse(found$var1 %in% c(NA, "(Intercept)"), "", paste0("_", found$var1))
  setNames(found$sdcor, paste0("sd_", tolower(sub("[.][0-9]$", "", found$grp)), slope))
}

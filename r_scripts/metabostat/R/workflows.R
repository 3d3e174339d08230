# Each function is the Python call of the same name, which holds the other arguments and their defaults.

inspect <- function(study, ...) run("inspect", study, ...)
correlate <- function(study, ...) run("correlate", study, ...)
audit <- function(study, ...) run("audit", study, ...)
prepare <- function(study, ...) run("prepare", study, ...)

univariate_tests <- function(study, group, ...) run("univariate_tests", study, group, ...)
posthoc_tests <- function(study, group, ...) run("posthoc_tests", study, group, ...)
effect_sizes <- function(study, group, features, ...) run("effect_sizes", study, group, as.list(unname(features)), ...)
fit_features <- function(study, formula, ...) run("fit_features", study, formula = formula, ...)
meta_analyse <- function(cohorts, ...) run("meta_analyse", cohorts, ...)

benchmark <- function(studies, ...) run("benchmark", studies, ...)
load_panel <- function(path) run("load_panel", path)
plan_study <- function(study, group, ...) run("plan_study", study, group, ...)

analyse_design <- function(study, ...) run("analyse_design", study, ...)
compare_codings <- function(study, ...) run("compare_codings", study, ...)

group_features <- function(study, ...) run("group_features", study, ...)
annotate_features <- function(study, compounds, ...) run("annotate", study, compounds, ...)
enrich <- function(result, sets, ...) run("enrich", result, sets = sets, ...)

crosscheck <- function(x, ...) run("crosscheck", x, ...)
export_crosscheck <- function(study, folder, ...) run("export_crosscheck", study, folder, ...)

validate <- function(model, X, y, ...) run("validate", model, X = X, y = y, ...)
vip_test <- function(model, X, y, ...) run("vip_test", model, X = X, y = y, ...)
bootstrap_selection <- function(model, X, y, ...) run("bootstrap_selection", model, X = X, y = y, ...)
stability_selection <- function(model, X, y, ...) run("stability_selection", model, X = X, y = y, ...)
ropls_table <- function(X, y = NULL, ...) run("ropls_table", X = X, y = y, ...)

compare_methods <- function(study, ..., outcome = NULL) {
  given <- with_outcome(study, outcome, substitute(outcome), parent.frame())
  run("compare_methods", given$study, ..., outcome = given$outcome)
}

sensitivity <- function(study, ..., outcome = NULL) {
  given <- with_outcome(study, outcome, substitute(outcome), parent.frame())
  run("sensitivity", given$study, ..., outcome = given$outcome)
}

build_panel <- function(study, ..., outcome = NULL) {
  given <- with_outcome(study, outcome, substitute(outcome), parent.frame())
  run("build_panel", given$study, ..., outcome = given$outcome)
}

Survival <- function(...) run("Survival", ...)
Recipe <- function(...) run("Recipe", ...)
Arm <- function(...) run("Arm", ...)
PCA <- function(...) run("PCA", ...)
PLS <- function(...) run("PLS", ...)
PLSDA <- function(...) run("PLSDA", ...)
OPLS <- function(...) run("OPLS", ...)
OPLSDA <- function(...) run("OPLSDA", ...)
O2PLS <- function(...) run("O2PLS", ...)
SparsePLSDA <- function(...) run("SparsePLSDA", ...)
Multilevel <- function(...) run("Multilevel", ...)
LassoLinear <- function(...) run("LassoLinear", ...)
LassoLogistic <- function(...) run("LassoLogistic", ...)
LassoMultinomial <- function(...) run("LassoMultinomial", ...)
LassoCox <- function(...) run("LassoCox", ...)
StructuredPLS <- function(...) run("StructuredPLS", ...)
ASCA <- function(...) run("ASCA", ...)

simulate_study <- function(...) run("datasets.simulate_study", ...)
simulate_design <- function(...) run("datasets.simulate_design", ...)
simulate_visits <- function(...) run("datasets.simulate_visits", ...)
simulate_cohort <- function(...) run("datasets.simulate_cohort", ...)
simulate_ions <- function(...) run("datasets.simulate_ions", ...)

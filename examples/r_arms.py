"""R's ranger and glmnet beside the built-in arms, on the same splits.

Run it with `python examples/r_arms.py`. Every shuffle would refit the R methods too, so it asks for none.
"""

from pathlib import Path

import metabostat as ms

methods = ms.r.source(Path(__file__).with_name("r_arms.R"))
arms = {
    "opls_uv": "opls_uv",
    "lasso": "lasso",
    "blend": "blend",
    "ranger": ms.r.Classifier(methods.fit_forest, methods.predict_forest),
    "glmnet": ms.r.Classifier(methods.fit_glmnet, methods.predict_glmnet, methods.selected_glmnet),
}

study = ms.datasets.simulate_study(n_features=100)
result = ms.compare_methods(study, "group", "control", arms=arms, n_repeats=1, n_permutations=0, n_bootstraps=0)
print(result.summary[["engine", "n_selected", "q2", "auc", "p_vs_best"]])

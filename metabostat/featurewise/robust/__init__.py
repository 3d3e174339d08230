"""The default model of each feature: a robust, moderated linear model. `r_scripts/default_model.R` is its twin."""

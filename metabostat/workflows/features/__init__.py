"""`fit_features`: how each feature follows a formula."""

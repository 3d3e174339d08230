"""Models of an outcome in which each feature in turn is the exposure: linear, logistic, conditional and Cox."""

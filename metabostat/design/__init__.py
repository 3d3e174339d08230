"""What the sample sheet says about an experiment: contrasts, factors and their coding."""

"""`analyse_design`: what each factor of an experiment does."""

"""`meta_analyse`: does it replicate in other cohorts?"""

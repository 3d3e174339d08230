"""`compare_methods`: which method predicts an outcome best, and from which features."""

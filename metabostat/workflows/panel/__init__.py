"""A small panel of features: built, locked, stored, applied and evaluated."""

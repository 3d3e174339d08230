"""`crosscheck`: whether R gets the same numbers."""

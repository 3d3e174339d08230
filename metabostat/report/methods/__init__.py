"""The Methods text, written from the settings and counts that a result records."""

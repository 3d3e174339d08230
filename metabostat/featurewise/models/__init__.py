"""Linear, moderated and mixed models for every feature of a table at once."""

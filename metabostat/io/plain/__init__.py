"""Tables that no format claims: which way they lie, and which of their columns and rows hold intensities."""

"""What the defaults did to the data. Every decision is worded in this package, in the file of its topic."""

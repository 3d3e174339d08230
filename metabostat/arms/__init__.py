"""The methods that a comparison runs, one file each."""

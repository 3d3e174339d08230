"""The arrangements of intensities that several formats share."""

"""The named tests, each of which gives R's number, and the papers' routing among them (`test="tree"`)."""

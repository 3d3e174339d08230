library(testthat)
library(metabostat)

test_check("metabostat")

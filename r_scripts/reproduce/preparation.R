## Normalise and transform ----

given <- saved$preparation
values <- given$measured
limits <- matrix(apply(values, 2, function(x) min(x, Inf, na.rm = TRUE)), nrow(values), ncol(values), byrow = TRUE)

if (length(given$normalisations)) source("dilution.R")
for (block in given$normalisations) {
  own <- block$columns
  dilution <- dilutions(values[, own, drop = FALSE], block)
  divide <- function(x) if (is.null(block$base)) x / dilution else x - log(dilution, block$base)
  values[, own] <- divide(values[, own])
  limits[, own] <- divide(limits[, own])
}

transform <- switch(given$transform,
  none = identity, log = log2, glog = function(x) log2((x + sqrt(x^2 + given$offset^2)) / 2)
)
values <- transform(values[, given$kept, drop = FALSE])
limits <- transform(limits[, given$kept, drop = FALSE])
features <- given$features

root_mean_square <- function(x) sqrt(colMeans(x^2, na.rm = TRUE))
compare("the preparation", list(features, size = root_mean_square(values)), "features", table = given$by_feature)
compare("the preparation", list(given$samples, size = root_mean_square(t(values))), "samples", table = given$by_sample)

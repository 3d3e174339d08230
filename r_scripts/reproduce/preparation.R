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

# No table holds these values, so the root mean square of each feature and sample is compared.
size <- function(x) sqrt(colMeans(x^2, na.rm = TRUE))
compare("the preparation", list(features, size = size(values)), "features", table = list(features, size = given$feature_sizes))
compare("the preparation", list(given$samples, size = size(t(values))), "samples", table = list(given$samples, size = given$sample_sizes))

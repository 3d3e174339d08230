# Record sva's ComBat on synthetic tables. Run from this folder, with sva and jsonlite installed: Rscript record.R
library(sva)

synthetic <- function(sizes, n_features = 15) {
  batch <- rep(paste0("b", seq_along(sizes)), sizes)
  effect <- function(values) matrix(values, length(sizes), dimnames = list(unique(batch), NULL))[batch, ]
  n_effects <- length(sizes) * n_features
  noise <- matrix(rnorm(length(batch) * n_features), length(batch))
  level <- rep(rnorm(n_features, 15, 2), each = length(batch))
  values <- level + effect(rnorm(n_effects, seq_along(sizes) / 2, 0.7)) + effect(runif(n_effects, 0.4, 1.5)) * noise
  list(batch = batch, values = unname(round(values, 3)))
}

set.seed(1)
cases <- list(
  unequal_batches = synthetic(c(9, 4, 6)),
  gaps = synthetic(c(10, 8)),
  constant_in_a_batch = synthetic(c(5, 5)),
  batch_of_one = synthetic(c(6, 5, 1))
)
cases$gaps$values[sample(length(cases$gaps$values), 25)] <- NA
cases$constant_in_a_batch$values[1:5, 3] <- 12

for (name in names(cases)) {
  cases[[name]]$corrected <- unname(t(ComBat(t(cases[[name]]$values), cases[[name]]$batch)))
}
recorded <- list(sva = as.character(packageVersion("sva")), r = R.version.string, cases = cases)
jsonlite::write_json(recorded, "combat.json", digits = 10, na = "null", auto_unbox = TRUE)

# Records o2m.json: Rscript record.R, with OmicsPLS installed. The inputs are simulated, and stored with the results.
library(OmicsPLS)
set.seed(1)
simulate <- function(joint, p) {
  own <- matrix(rnorm(nrow(joint) * 2), ncol = 2)
  signal <- cbind(joint, own) %*% matrix(rnorm((ncol(joint) + 2) * p), ncol = p)
  round(signal + rnorm(length(signal), sd = 0.7), 3)
}
runs <- lapply(list(c(20, 9, 7, 2, 2, 1), c(12, 16, 14, 1, 0, 2), c(15, 8, 6, 2, 0, 0)), function(size) {
  joint <- matrix(rnorm(size[1] * 2), ncol = 2)
  X <- simulate(joint, size[2])
  Y <- simulate(joint, size[3])
  fit <- o2m(scale(X), scale(Y), size[4], size[5], size[6])
  parts <- c("Tt", "W.", "U", "C.", "T_Yosc", "P_Yosc.", "U_Xosc", "P_Xosc.", "Y_hat")
  c(list(X = X, Y = Y, counts = size[4:6]), fit[c(parts, "R2Xcorr", "R2Ycorr", "R2X_YO", "R2Y_XO")])
})
jsonlite::write_json(list(OmicsPLS = "2.1.0", runs = runs), "o2m.json", digits = 10, auto_unbox = TRUE)

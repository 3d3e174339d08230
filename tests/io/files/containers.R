# Writes containers.rda: the made-up study of this folder as R's plain objects, and in S4 objects that have the slots
# of an ExpressionSet. Bioconductor's own files are tested in test_real_files.py.
# Run here: Rscript containers.R
values <- matrix(
  c(1520.5, 20400, 310.5, 1610.25, 18750.5, 295.25, 980.75, 30125.75, NA, 1044.125, 28990, 402.75),
  nrow = 3, dimnames = list(c("alanine", "citrate", "urea"), paste0("S", 1:4))
)
sheet <- data.frame(
  group = factor(c("case", "case", "control", "control"), levels = c("control", "case")),
  age = c(34L, NA, 47L, 29L), seen = as.Date("2024-01-30") + 0:3, row.names = colnames(values)
)
annotations <- data.frame(mz = c(90.055, 193.0343, 61.0396), row.names = rownames(values))

setClass("Annotated", representation(data = "data.frame"))
setClass("Set", representation(assayData = "environment", phenoData = "Annotated", featureData = "Annotated"))
set <- new(
  "Set",
  assayData = list2env(list(exprs = values, doubled = 2 * values), parent = emptyenv()),
  phenoData = new("Annotated", data = sheet), featureData = new("Annotated", data = annotations)
)
frame <- cbind(sheet, t(values))
parts <- list(dataMatrix = t(values), sampleMetadata = sheet, variableMetadata = annotations)
helper <- function(x) x
save(set, values, frame, parts, helper, file = "containers.rda")
saveRDS(frame, "frame.rds")

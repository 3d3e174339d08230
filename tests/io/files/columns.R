# Writes columns.rda and sequence.rds, from this folder. The classes stand in for those of Bioconductor, with the same slots.
setClass("Rle", representation(values = "ANY", lengths = "integer"))
setClass("DFrame", representation(rownames = "ANY", nrows = "integer", listData = "list"))
setClass("SimpleList", representation(listData = "list"))
setClass("SimpleAssays", representation(data = "SimpleList"))
setClass("SummarizedExperiment", representation(colData = "DFrame", assays = "SimpleAssays"))

ids <- paste0("S", 1:4)
values <- matrix(c(1520.5, 1610.25, 980.75, 1044.125, 20400, 18750.5, 30125.75, 28990, 310.5, 295.25, NA, 402.75), 4,
                 dimnames = list(ids, c("alanine", "citrate", "urea")))
seen <- as.POSIXlt(c("2024-01-30 08:30:00", NA, "2024-02-01 09:00:00", "2024-02-02 10:15:30"), tz = "UTC")
columns <- list(
  group = new("Rle", values = factor(c("case", "control")), lengths = c(2L, 2L)),
  site = new("Rle", values = "Oslo", lengths = 4L),
  pressure = cbind(high = c(120, 130, 140, 150), low = c(70, 75, 80, 85)),
  flag = as.raw(c(0, 1, 2, 255)),
  seen = seen
)
experiment <- new("SummarizedExperiment",
  colData = new("DFrame", rownames = ids, nrows = 4L, listData = columns),
  assays = new("SimpleAssays", data = new("SimpleList", listData = list(areas = t(values)))))
frame <- data.frame(values)
frame$seen <- seen
checksum <- as.raw(1:16)
save(experiment, frame, checksum, file = "columns.rda")
saveRDS(list(1:2000000000), "sequence.rds")

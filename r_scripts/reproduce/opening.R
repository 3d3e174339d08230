# Recompute the results in this folder with R alone, and compare them with the files in tables/:
#
#   Rscript reproduce.R
#
# reproduce.rds holds the data, with samples in rows. Open it with str(readRDS("reproduce.rds")).

script <- sub("^--file=", "", grep("^--file=.*reproduce[.]R$", commandArgs(), value = TRUE))
if (length(script)) setwd(dirname(gsub("~+~", " ", script, fixed = TRUE)))
saved <- readRDS("reproduce.rds")

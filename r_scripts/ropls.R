# PCA, PLS and OPLS with the ropls package, 1.28 or newer.
#
# `fit` prints nothing, draws nothing and leaves the random state as it was. Where ropls would silently return
# an empty model, drop a column or misread its input, `fit` mends the input or says so in the result.

SCALINGS <- c(uv = "standard", pareto = "pareto", center = "center", none = "none")
SLOTS <- c(
  "xMeanVn", "xSdVn", "yMeanVn", "ySdVn", "pcaVarVn", "vipVn", "orthoVipVn", "subsetVi", "scoreMN", "loadingMN",
  "weightMN", "weightStarMN", "cMN", "uMN", "coefficientMN", "orthoScoreMN", "orthoLoadingMN", "orthoWeightMN", "coMN"
)

# ropls takes only NA for a gap, and refuses NaN.
as_numbers <- function(values) {
  storage.mode(values) <- "double"
  values[is.nan(values)] <- NA
  values
}

# Classes are a factor, text, or codes from 0 with their `levels`. ropls fails on a level that does not occur.
as_response <- function(y, levels) {
  if (is.null(y)) return(NULL)
  if (!is.null(levels)) y <- factor(y, seq_along(levels) - 1, make.unique(as.character(levels)))
  if (is.character(y)) y <- factor(y, sort(unique(y), method = "radix"))
  if (is.factor(y)) return(droplevels(y))
  y <- as_numbers(as.matrix(y))
  if (ncol(y) == 1) as.vector(y) else y
}

with_seed <- function(seed, value) {
  before <- globalenv()$.Random.seed
  set.seed(seed)
  on.exit(if (is.null(before)) rm(".Random.seed", envir = globalenv()) else assign(".Random.seed", before, globalenv()))
  value
}

# A slot that does not apply to the model is empty, or a single NA.
applies <- function(value) length(value) > 0 && !all(is.na(value))

# Fit one model.
#
# x: a matrix with samples in rows. y: NULL for PCA; classes (see as_response); or a numeric vector or matrix.
# n_components, n_orthogonal, cv, log10, subset, algorithm, n_permutations: predI, orthoI, crossvalI, log10L,
#   subset, algoC and permI of ropls::opls, with NULL or NA for an automatic count.
# scaling: one of names(SCALINGS).
#
# The result has `version`, `kind`, `empty`, `dropped` (positions from 1) and `r_object`. Unless it is empty, it also
# has those of SLOTS, yPreMN, yTesMN and permMN that apply, and modelDF and summaryDF as lists of columns.
fit <- function(x, y = NULL, n_components = NULL, n_orthogonal = 0, scaling = "uv", levels = NULL, cv = 7,
                log10 = FALSE, subset = NULL, algorithm = "default", n_permutations = 0, seed = 0,
                samples = rownames(x), features = colnames(x)) {
  version <- utils::packageVersion("ropls")
  if (version < "1.28") stop("ropls ", version, " is too old; run BiocManager::install(\"ropls\") for 1.28 or newer")
  x <- as_numbers(as.matrix(x))
  dimnames(x) <- list(samples, features)
  count <- function(value) if (is.null(value)) NA else value
  object <- with_seed(seed, ropls::opls(x, as_response(y, levels),
    predI = if (isTRUE(n_orthogonal == 0)) count(n_components) else 1, orthoI = count(n_orthogonal),
    algoC = algorithm, crossvalI = min(cv, nrow(x)), log10L = log10, permI = n_permutations,
    scaleC = SCALINGS[[scaling]], subset = subset, fig.pdfC = "none", info.txtC = "none"
  ))
  result <- list(
    version = format(version), kind = object@typeC, empty = nrow(object@summaryDF) == 0,
    dropped = as.integer(object@xZeroVarVi), r_object = object
  )
  if (result$empty) return(result)
  numbers <- c(sapply(SLOTS, methods::slot, object = object, simplify = FALSE), object@suppLs[c("yPreMN", "yTesMN", "permMN")])
  tables <- list(modelDF = as.list(object@modelDF), summaryDF = as.list(object@summaryDF))
  c(result, lapply(Filter(applies, numbers), unname), tables)
}

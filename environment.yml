name: metabostat
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - r-base=4.5
  - r-penalized
  - r-car
  - r-pls
  - r-glmnet
  - r-jsonlite
  - r-reticulate
  - r-lmertest
  - r-emmeans
  - r-proc
  - r-survival
  - r-logistf
  - r-metafor
  - r-ranger
  - r-testthat
  - r-tibble
  - r-knitr
  - r-rmarkdown
  - pandoc
  - rpy2>=3.6

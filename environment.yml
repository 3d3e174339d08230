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
  - rpy2>=3.6

site_name: metabostat
theme:
  name: mkdocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            inherited_members: false
markdown_extensions:
  - tables
  - toc:
      permalink: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Quick start: index.md
  - Studies:
      - two-group-study.md
      - designed-experiments.md
      - working-with-r.md
  - Files:
      - input-formats.md
      - command-line.md
      - reports.md
  - Methods:
      - preprocessing.md
      - univariate-tests.md
      - latent-models.md
      - lasso.md
      - validation.md
  - Evidence:
      - differences.md
      - calibration.md
      - performance.md
  - Reference:
      - other-tools.md
      - api.md
      - architecture.md

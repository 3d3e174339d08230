site_name: metabostat
theme:
  name: mkdocs
  highlightjs: false
  navigation_depth: 3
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
  - Glossary: glossary.md
  - Studies:
      - exploring.md
      - comparing-methods.md
      - visits.md
      - cohorts.md
      - designed-experiments.md
      - biology.md
      - panels.md
      - planning.md
  - In and out:
      - input-formats.md
      - command-line.md
      - reports.md
      - working-with-r.md
  - Methods:
      - preprocessing.md
      - study-design.md
      - univariate-tests.md
      - latent-models.md
      - lasso.md
      - validation.md
      - design-methods.md
  - Evidence:
      - calibration.md
      - calibration/battery.md
      - calibration/comparisons.md
      - calibration/formulas.md
      - calibration/cohorts.md
      - calibration/designs.md
      - calibration/panels.md
      - calibration/enrichment.md
      - calibration/correlations.md
      - performance.md
  - Reference:
      - reference.md
      - stored-files.md
      - other-tools.md
      - architecture.md

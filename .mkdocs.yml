site_name: skquant
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start: index.md
  - which-technique.md
  - Examples:
      - examples/weekly-monitoring.md
      - examples/llm-judge.md
      - examples/rare-class.md
      - examples/pipeline.md
  - Guide:
      - command-line.md
      - sampling.md
      - score-sources.md
      - calibration.md
      - techniques.md
      - intervals.md
      - groups.md
      - learned-shift.md
      - diagnostics.md
      - plots.md
      - model-selection.md
      - large-data.md
      - extending.md
  - Reference:
      - api.md
      - papers.md
      - performance.md
      - changelog.md

site_name: predcp
site_description: Predictive complexity priors for PyMC and Stan
use_directory_urls: false  # So that site/index.html opens from disk.

extra_css: [tables.css]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Getting started: index.md
  - Manual:
      - audit.md
      - budgets.md
      - reparameterize.md
      - coverage.md
      - families.md
      - choosing-a-prior.md
      - pymc.md
      - stan.md
      - networks.md
      - updating.md
      - report.md
      - exchangeability.md
      - language-models.md
  - Results:
      - results-sampling.md
      - results-cost.md
      - results-defaults.md
      - results-horseshoe.md
      - results.md
      - results-real-models.md
      - results-networks.md
      - results-exchangeability.md
  - Reference:
      - mathematics.md
      - limits.md
      - api.md
      - code.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # Shared arguments are described once, and referred to.
            docstring_section_style: list
            filters: ["!^_", "!^tree_", "!^rv_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

# The manual's site, which `make docs` builds with Zensical.
site_name: wardflow
# Plain .html links, so that the site also opens from a folder.
use_directory_urls: false
docs_dir: site/pages
site_dir: site/html

theme:
  # The default fonts come from another host.
  font: false
  features: [navigation.sections]
extra_css: [style.css]

validation: {invalid_links: true, invalid_link_anchors: true}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstrings.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_", "^__init__$"]
            merge_init_into_class: true
            separate_signature: true
            members_order: source

nav:
  - Start:
      - index.md
      - own-data.md
      - check.md
      - configuration.md
      - several-models.md
  - Data: [icu-exports.md, icu-outcomes.md, icu-standards.md, clif.md, icu-rules.md, icu-history.md, icu-data.md, ecg-data.md]
  - Models: [reports.md, icu-model.md, ecg-model.md, rhythm.md, own-models.md, gil.md, corex.md]
  - Operate: [scoring.md, http-api.md, export.md, operate.md, monitor.md, cluster.md]
  - Govern: [evaluate.md, models.md, audit.md, privacy.md]
  - Reference: [glossary.md, settings.md, api.md, benchmarks.md, changelog.md]
  - Develop: [architecture.md, contributing.md]

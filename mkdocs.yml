# The manual as a site, which `make docs` builds. Paths are those of the repository; docs/site_pages.py gathers them.
site_name: floorwise
site_dir: build/site
use_directory_urls: false
hooks: [docs/site_pages.py]
watch: [README.md, CHANGELOG.md, benchmarks/results]

# Each page needs one line here. The build names any page that has none, and any line whose page is gone.
nav:
  - Home: README.md
  - For everyone:
      - docs/concepts.md
      - docs/page.md
      - docs/logs.md
      - docs/evidence.md
      - docs/trust.md
  - For ad sellers:
      - docs/daily-reports.md
      - docs/publisher.md
      - docs/exchange.md
      - docs/listings.md
      - docs/first-price.md
      - docs/reacting.md
  - For salerooms and buyers:
      - docs/auction-house.md
      - docs/buyer.md
  - For analysts:
      - docs/notebook.md
      - docs/methods.md
      - docs/live-tests.md
      - docs/researcher.md
  - For engineers:
      - docs/export.md
      - docs/prebid.md
      - docs/nightly.md
      - docs/running-alone.md
      - docs/scale.md
  - Reference:
      - docs/reference.md
      - docs/options.md
      - docs/json.md
      - docs/messages.md
      - CHANGELOG.md
  - Python API: [] # filled with a page for each public module
  - Benchmarks: # followed by every page in benchmarks/results
      - docs/benchmarks.md
  - For contributors:
      - docs/architecture.md
not_in_nav: /src/floorwise/data/README.md

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the reader's own fonts, so that the site fetches nothing from outside
  features: [content.code.copy, navigation.footer, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # the anchors of a code host

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [dataclasses, docs/site_pages.py:RuntimeDocstrings] # the first finds the estimators' defaults
            docstring_style: numpy
            docstring_options: { warnings: false } # they fault options in **options; tests/test_public_names.py checks
            docstring_section_style: spacy # tables, so that a search result quotes one row
            inherited_members: true
            # A result's other methods serve floorwise itself.
            filters: ["^(fit|parse|plot|predict|predict_curve|save|score|to_dict|to_frame)$"]
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

site_name: anchorpca-native
site_description: Fast dimension reduction for data from several domains.
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Which method: index.md
  - Installing: installing.md
  - Input and errors: input.md
  - Methods:
      - Anchor PCA: anchor-pca.md
      - Choosing and evaluating a fit: validation.md
      - Testing the shared dimension: invariance.md
      - Worst-case PCA: worst-case.md
      - PCA and regression: pca.md
      - Sliced inverse regression: sliced.md
      - Additive component analysis: additive.md
  - Imperfect data:
      - Missing values: missing-values.md
      - Outliers: outliers.md
      - Sample weights: weights.md
  - After the fit:
      - Removing domain offsets: offsets.md
      - Detecting drift: drift.md
      - Saving and exporting: export.md
  - Precision: precision.md
  - Large data: large-data.md
  - Sparse and very wide input: sparse.md
  - Dask: dask.md
  - Threads and processes: processes.md
  - Embedding in C++: cpp.md
  - Coming from scikit-learn: from-scikit-learn.md
  - Coming from anchorpca: from-anchorpca.md
  - Results: results.md
  - Benchmarks: benchmarks.md
  - API: api.md
  - Glossary: glossary.md
  - Contributing: contributing.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.arithmatex:
      generic: true
  - toc:
      permalink: true
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # Parameters are documented on the class.
            merge_init_into_class: true
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3

# The API reference, which `make docs` builds from the docstrings. The source is read, never imported.
site_name: ganjax API reference
docs_dir: docs/reference
use_directory_urls: false # so that it opens from the disk
exclude_docs: "*.py"
strict: true
validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - Systems: [esrgan.md, bigan.md, gmvae.md, distaug.md, facevid.md]
  - training.md
  - data.md
  - losses.md
  - metrics.md
  - nn.md
  - weights.md

theme:
  name: material
  font: false

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            extensions:
              - griffe_public_redundant_aliases # the `import x as x` of the .pyi stubs
              - docs/reference/extensions.py
            filters: public
            members_order: source
            show_root_heading: true
            summary: {classes: true, functions: true}
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            show_source: false
            docstring_section_style: list

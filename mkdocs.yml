site_name: goarray
site_description: Device arrays and a PJRT runtime in Go and Python
site_dir: site
hooks: [docs/site/hooks.py]
exclude_docs: |
  site/*.py
  __pycache__/
not_in_nav: |
  license.md
  examples/
watch: [README.md, examples, python]
extra_css: [site/style.css]

# With --strict, a page that is missing here, or a link to a page or a heading that is gone, fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the reader's own, so that no page needs the network
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search:
      separator: '\b(?:ga|xp)\.|[\s\-,:!=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: ["docs/site/hooks.py:Tidy"]
            filters: ["!^_"]
            inherited_members: true
            line_length: 110
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start:
      - Overview: index.md
      - getting-started.md
      - from-jax.md
      - go.md
      - examples/index.md
  - Models:
      - serving.md
      - exports.md
      - bundles.md
      - concurrency.md
      - tuning.md
      - profiling.md
  - Arrays:
      - arrays.md
      - array-api.md
      - numpy.md
      - assignment.md
      - random.md
      - linear-algebra.md
      - small-arrays.md
      - array-api-differences.md
      - interop.md
      - shared.md
      - memory.md
      - transfers.md
  - Programs:
      - jit.md
      - containers.md
      - programs.md
      - callbacks.md
      - custom-calls.md
      - computation.md
  - Devices:
      - sharding.md
      - sharded-indexing.md
      - gpu.md
      - devices.md
      - processes.md
      - programs-across-processes.md
      - checkpoints.md
  - Project:
      - limits.md
      - performance.md
      - plugins.md
      - repairs.md
      - architecture.md
  # docs/site/hooks.py writes each of these from the module that it names.
  - Reference:
      - reference/goarray.md
      - reference/goarray.numpy.md
      - reference/goarray.numpy.linalg.md
      - reference/goarray.numpy.fft.md
      - reference/goarray.numpy.random.md
      - reference/goarray.numpy.lib.stride_tricks.md
      - reference/goarray.torch.md
      - reference/goarray.tree_util.md
      - reference/goarray.shared.md
      - reference/goarray.distributed.md
      - reference/goarray.ffi.md
      - reference/goarray.stablehlo.md
      - reference/goarray.computation.md
      - reference/goarray.profiler.md

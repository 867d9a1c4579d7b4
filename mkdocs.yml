site_name: ferrule
site_description: Join any tool to any model.
site_dir: build/site
use_directory_urls: false  # so that the built pages also open straight from the disk, though search needs a server
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/site_hooks.py]
watch: [src, CHANGELOG.md]

theme:
  name: material
  font: false  # the site makes no request to another host
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      accent: deep orange
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      accent: deep orange
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.follow]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the same anchors as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_symbol_type_heading: true
            show_source: false
            show_bases: false
            show_labels: true
            show_if_no_docstring: true
            show_signature_annotations: true
            show_overloads: false
            separate_signature: true
            signature_crossrefs: true
            merge_init_into_class: true
            inherited_members: true
            docstring_section_style: list
            line_length: 88

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Tools:
      - tools/writing.md
      - tools/files.md
      - tools/adding.md
      - tools/mcp.md
      - tools/openapi.md
      - tools/many.md
      - tools/code-mode.md
      - tools/plugins.md
      - tools/evals.md
  - Built-in tools:
      - built-in/files.md
      - built-in/data.md
      - built-in/services.md
  - Models:
      - models/choosing.md
      - models/local.md
  - Agents:
      - agents/python.md
      - agents/applications.md
      - agents/files.md
  - Running:
      - running/terminal.md
      - running/permissions.md
      - running/undo.md
      - running/sessions.md
      - running/batch.md
  - Serving:
      - serving/launch.md
      - serving/gateway.md
      - serving/server.md
      - serving/cluster.md
  - Reference:
      - reference/python.md
      - reference/cli.md
      - reference/settings.md
      - reference/http.md
      - reference/toolsets.md
      - reference/providers.md
      - reference/dialects.md
      - reference/protocols.md
      - reference/sandbox.md
  - About:
      - performance.md
      - architecture.md
      - changelog.md

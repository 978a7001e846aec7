# `mkdocs build` writes the site into site/, and fails on a broken link. docs/index.md gives the
# order of the pages, and docs/site_hooks.py generates what is not written by hand.
site_name: hetbench
strict: true
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: source/
validation:
  links: {absolute_links: warn, anchors: warn, unrecognized_links: warn}

theme:
  name: material
  font: false  # the site then loads nothing from another host
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # These anchors are GitHub's, so that a link works on both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [framework, plugins]
          options:
            # By default, `::: module` shows the module's docstring alone.
            members: false
            show_root_toc_entry: false
            show_source: false
            docstring_style: null
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_if_no_docstring: true
            show_bases: false
            show_labels: false
            inherited_members: true
            filters:
              - "!^_"
              # What only hetbench itself calls on a public class:
              - "!^(allocating_seconds|begin_sample|end_setup|flush_.*|guard_memory|guard_limit|guarded_blocks)$"
              - "!^(holding_launches|inspecting|keep_spare_memory|map_pieces|reset|stray_write)$"
              - "!^(take_spans|watch_other_libraries|add_case|measure|screen|observe|to_row|as_failed|resume)$"
              - "!^(part_digests|with_arrays|fault_in|why_no_device|checked|trial|pool|prepared)$"
              - "!^(anticipate|input_digest|domain_of|guard_limit)$"
              - "!^(compile_seconds|on_progress|memory_access|hold|files|origin|symbols)$"

site_name: qgt
theme: readthedocs
markdown_extensions: [tables, fenced_code]
validation: {anchors: warn, omitted_files: warn}
nav:
  - index.md
  - install.md
  - Your data: [data.md, compare.md, long-jobs.md]
  - Models: [gtqc.md, pyg-encodings.md, graphqntk.md, mqt.md]
  - Backends: [backends.md, fast.md, braket.md, compatibility.md, writing-a-backend.md]
  - Results: [gtqc-results.md, expressivity.md, graphqntk-results.md, mqt-results.md, timings.md]
  - Reference: [conventions.md, architecture.md, commands.md, api.md, changelog.md]

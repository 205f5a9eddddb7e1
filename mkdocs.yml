site_name: qgt
theme: readthedocs
markdown_extensions: [tables, fenced_code]
validation: {anchors: warn, omitted_files: warn}
nav:
  - index.md
  - install.md
  - Tutorials: [tutorial-molecules.md, tutorial-surfaces.md, tutorial-graphs.md, tutorial-circuits.md]
  - Your data: [data.md, predictions.md, explain.md, compare.md, long-jobs.md]
  - Models: [gtqc.md, large-graphs.md, pyg-encodings.md, graphqntk.md, mqt.md]
  - Backends: [backends.md, fast.md, tensor-network.md, hardware.md, braket.md, compatibility.md]
  - Extending: [architecture.md, writing-a-backend.md, writing-a-model.md]
  - Results:
      - gtqc-results.md
      - large-graphs-results.md
      - expressivity.md
      - graphqntk-results.md
      - mqt-results.md
      - fast-results.md
      - data-results.md
      - timings.md
  - Reference: [conventions.md, commands.md, api.md, changelog.md]

site_name: vclight
theme: readthedocs
strict: true
validation:
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - demonstrations.md
  - environments.md
  - runs.md
  - python.md
  - studies.md
  - conditioning.md
  - method.md
  - paper.md
  - results.md
  - architecture.md

# Both run the ironctl that is on PATH. `args` in your own configuration replaces the gate.
- id: ironctl-scan-dockerfile
  name: ironctl scan of Dockerfiles
  entry: ironctl scan --dockerfile
  args: [--min-score=75]
  language: system
  types: [dockerfile]
  exclude: \.dockerignore$
- id: ironctl-scan
  name: ironctl scan of the repository
  entry: ironctl scan ./
  args: [--min-score=75]
  language: system
  pass_filenames: false
  always_run: true

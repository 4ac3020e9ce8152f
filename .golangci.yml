version: "2"
run:
  tests: true
  timeout: 15m
linters:
  default: standard
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

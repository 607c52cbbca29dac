version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # %v cuts the chain on purpose, where a cause must not set the exit status.
      errorf: false
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Unchecked Close and Print calls; what must be durable is synced, and that error is checked.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

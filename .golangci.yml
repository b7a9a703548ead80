version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling # an error from Close or from printing leaves nothing to do

formatters:
  enable:
    - gofmt

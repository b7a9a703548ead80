module github.com/synchint/synchint

go 1.26.0

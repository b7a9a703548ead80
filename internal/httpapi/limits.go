package httpapi

import "time"

// docs/http-api.md states these limits.
const (
	// maxChangeBytes fits a million recipients with ids of 64 bytes.
	maxChangeBytes = 64 << 20
	// maxBodyBytes bounds every other body.
	maxBodyBytes = 64 << 10
	// largeBodyBytes is the size above which a change waits for one of maxLargeBodies turns.
	largeBodyBytes = 1 << 20
	maxLargeBodies = 2
	// requestsPerSecond is each key's rate and burst, in each process.
	requestsPerSecond = 100_000

	// shortTimeout bounds reading a small body, and an ordinary request's work in Postgres.
	shortTimeout = 10 * time.Second
	// longTimeout does the same for work that grows with the data: a large change, and forgetting.
	longTimeout = 5 * time.Minute
)

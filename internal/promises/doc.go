// Package promises holds only tests. They check docs/guarantees.md end to end, through the public
// API, on real PostgreSQL and NATS, with the real providers talking to fakes that count submissions.
//
// A test holds work between two stages by starting the later one later, and moves a timer by
// updating its column.
package promises

// Package synchint tells a user's other devices that something changed and they should sync.
//
// A product calls [Notify] inside its own Postgres transaction. Connected clients get an
// invalidation over NATS; sleeping devices get one coalesced, data-only push. Call [Migrate] once,
// and run the pipeline with [New] and [Service.Run] or with the synchint binary.
//
// A program that only calls Notify needs no Service, and links no provider SDK or NATS server.
package synchint

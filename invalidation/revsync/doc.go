// Package revsync keeps a local copy of one topic current.
//
// An invalidation says only that something newer exists. A [Handle] answers it by fetching a
// snapshot from the product's own API and applying it if its revision is above the local one.
// [NATS] delivers the invalidations of any number of handles over one connection.
//
// A handle is created inactive, may be refreshed as a prefetch, is started, and is stopped for
// good. Fetches and applies run one at a time on a goroutine that exists only while there is work.
// Whatever is requested meanwhile shares one queued refresh.
//
// While started, a handle refreshes by itself after an event, a gap in the subscription, a failed
// refresh, a snapshot older than an event announced, and the optional poll interval.
//
// Every method is safe from any goroutine, and no lock is held while a callback runs. A callback
// may call any method except Start and Refresh, which would wait for the callback itself.
package revsync

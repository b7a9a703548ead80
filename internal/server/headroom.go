package server

import (
	"os"
	"runtime"
)

// headroomBytes is garbage that a process may gather between collections, beyond Go's own allowance.
const headroomBytes = 64 << 20

// Headroom makes collections rarer until release is called. The live heap is small, and each
// collection scans the stacks of all sends in flight. A higher GOGC would also multiply a large
// heap; this block counts as live, is never touched, and so adds a fixed amount. An operator's own
// GOGC or GOMEMLIMIT switches it off.
func Headroom() (release func()) {
	var block []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		block = make([]byte, headroomBytes)
	}
	return func() { runtime.KeepAlive(block) }
}

package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/synchint/synchint/bench/proc"
)

func footprint(b *bench) {
	const handles, handle, core = 10_000, "idle Go handle", "JS core, minified and gzipped"
	b.Note("A handle's size is the growth of heap and stacks over 10,000 started handles on one connection.")
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	b.repeat(func() {
		a := b.connect(b.serve(b.enrolled(0, apns), settings{}), mainTenant, 1, 1)
		before := inUse()
		a.start(handles)
		b.Add(handle, "bytes", (inUse()-before)/handles)
	})
	b.Under("Idle Go handle, bytes", b.Median(handle, "bytes"), 4000)

	// The script fails when the size is over its budget, and still prints it.
	output, err := proc.Command("npm", "--prefix", "../clients/js", "run", "--silent", "size").Output()
	_, figure, found := strings.Cut(string(output), "core: ")
	require(found, "the JS client's size script gave no size (%v); run `npm ci` in clients/js", err)
	var size float64
	must(fmt.Sscan(figure, &size))
	b.Add(core, "bytes", size)
	b.Under("JS core, bytes", size, 4000)
}

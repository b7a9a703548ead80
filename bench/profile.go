package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/pprof/profile"
)

// profilePath gives the files of one run the same stem.
func (b *bench) profilePath(db *database, extension string) string {
	return filepath.Join(b.profile, strings.ReplaceAll(b.Name+" "+db.name+" "+db.description, " ", "-")+extension)
}

// saveCPUProfile profiles a server until the scope ends. A request must name its length beforehand,
// so it takes short profiles and merges them.
func (b *bench) saveCPUProfile(address string, db *database) {
	ctx, stop := context.WithCancel(b.ctx)
	taken := make(chan [][]byte, 1)
	go func() {
		var parts [][]byte
		for ctx.Err() == nil {
			part, err := success(client.Get("http://" + address + "/debug/pprof/profile?seconds=2")) //nolint:bodyclose // success closes it
			if err != nil {                                                                          // the workload has stopped the server
				break
			}
			parts = append(parts, part)
		}
		taken <- parts
	}()
	b.onExit(func() {
		stop()
		parts := mapped(<-taken, func(data []byte) *profile.Profile { return must(profile.ParseData(data)) })
		require(len(parts) > 0, "serve gave no CPU profile")
		file := must(os.Create(b.profilePath(db, ".pprof")))
		check(must(profile.Merge(parts)).Write(file))
		check(file.Close())
	})
}

const topStatements = `
SELECT coalesce(string_agg(format(E'-- %s ms, %s calls, %s rows, %s buffers, %s WAL bytes\n%s;\n',
    round(total_exec_time), calls, rows, shared_blks_hit + shared_blks_read, wal_bytes, query), E'\n' ORDER BY total_exec_time DESC), '')
FROM (SELECT * FROM pg_stat_statements WHERE dbid = (SELECT oid FROM pg_database WHERE datname = $1)
    ORDER BY total_exec_time DESC LIMIT 25) top`

func (b *bench) saveStatements(db *database) {
	if b.profile != "" {
		text := query[[]byte](b.postgres.admin, topStatements, db.name)
		check(os.WriteFile(b.profilePath(db, ".sql"), text, 0o644))
	}
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// plant is a bug that the checker must catch. It exists only as patches, applied at build time.
type plant struct {
	name   string
	breaks rule
	// fault is the kind that brings it out.
	fault   string
	patches []patch
}

// patch replaces text that occurs exactly once in a file.
type patch struct{ file, old, new string }

var plants = []plant{
	{"skip-late-commits", lostWakeUp, "long-transaction", []patch{{"internal/store/batches.go",
		"WHERE (i.key IN (SELECT key FROM recorded)) IS TRUE",
		"WHERE i.notified_at > now() - interval '2500 milliseconds' AND (i.key IN (SELECT key FROM recorded)) IS TRUE"}}},
	{"retry-the-uncertain", secondSubmission, "provider-faults", []patch{{"internal/store/outcomes.go",
		`return "quarantined"`, `return "refused"`}}},
	{"forget-the-origin", originWoken, "long-transaction", []patch{
		{"internal/store/batches.go", "d.device = i.origin_device) IS NOT TRUE", "false) IS NOT TRUE"},
		{"internal/store/candidates.go", "WHEN a.origin_device = d.device THEN", "WHEN false THEN"}}},
	{"check-only-once", pushAfterRevoke, "long-transaction", []patch{{"internal/livecheck/livecheck.go",
		"case authority.Denied:\n", "case authority.Denied:\nif toSend { result.Allowed = append(result.Allowed, candidate); continue }\n"}}},
	{"keep-removed-devices", pushAfterRevoke, "long-transaction", []patch{
		{"internal/store/migrations/002_functions.sql",
			"SET state = 'removed', retired_at = clock_timestamp(), key_id = NULL, sealed_token = NULL, fingerprint = NULL",
			"SET retired_at = clock_timestamp()"}}},
	{"ignore-the-generation", liveTokenKilled, "long-transaction", []patch{{"internal/store/transitions.go",
		"AND d.generation = s.generation ", ""}}},
	{"log-a-token", secretLeaked, "provider-faults", []patch{{"stages/dispatch/send.go",
		"if result.Class == providers.Uncertain {\n", "if result.Class == providers.Uncertain {\nd.config.Logger.Warn(token.Reveal())\n"}}},
	{"publish-a-token", secretLeaked, "long-transaction", []patch{{"stages/dispatch/send.go",
		`result.Ticket = ""`, `result.Ticket = token.Reveal()`}}},
	{"notify-outside-the-transaction", rollbackLeaked, "long-transaction", []patch{{"internal/store/migrations/002_functions.sql",
		"CREATE FUNCTION synchint.notify(", notifyOnAnotherConnection + "CREATE FUNCTION synchint.notify_now("}}},
	{"presume-acceptance", falseRecord, "provider-faults", []patch{{"internal/store/outcomes.go",
		`return "quarantined"`, `return "accepted"`}}},
	{"stop-without-draining", needlessQuarantine, "rolling-restart", []patch{{"stages/dispatch/dispatch.go",
		"\t\td.stop()\n", "\t\td.stop()\nfinish()\n"}}},
	{"never-end-a-backoff", noConvergence, "authority-outage", []patch{{"internal/sweeper/sweeper.go",
		"do(chores.Backoffs, s.endBackoffs)", ""}}},
}

const notifyOnAnotherConnection = `CREATE EXTENSION dblink SCHEMA public;
CREATE FUNCTION synchint.notify(text, text, numeric, text[], text DEFAULT NULL, text DEFAULT NULL, text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT FROM public.dblink(
        format('host=%s port=%s dbname=%s user=%s', current_setting('unix_socket_directories'), current_setting('port'),
            current_database(), current_user),
        format('SELECT synchint.notify_now(%L, %L, %L, %L, %L, %L)::text', $1, $2, $3, $4, $5, $6)) t(done text);
    SELECT NULL::void
$$;
`

// apply returns the patched files by path.
func (p plant) apply(root string) (map[string]string, error) {
	files := map[string]string{}
	for _, patch := range p.patches {
		path := filepath.Join(root, patch.file)
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if n := strings.Count(string(text), patch.old); n != 1 {
			return nil, fmt.Errorf("plant %s no longer applies: %s holds %q %d times; update internal/chaos/plant.go", p.name, patch.file, patch.old, n)
		}
		files[path] = strings.Replace(string(text), patch.old, patch.new, 1)
	}
	return files, nil
}

const (
	plantChanges = 2000
	plantSeeds   = 3
)

// runPlants shows that the checker catches the named bug, or all.
func runPlants(ctx context.Context, out io.Writer, sound build, only string) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(plants), func(p plant) bool { return only != "" && p.name != only })
	if len(chosen) == 0 {
		return fmt.Errorf("no planted bug is named %q; see internal/chaos/plant.go", only)
	}
	for _, bug := range chosen {
		if plantErr := bug.run(ctx, out, sound); plantErr != nil {
			fmt.Fprintf(out, "MISSED %s\n", bug.name)
			err = errors.Join(err, fmt.Errorf("%s: %w", bug.name, plantErr))
		}
	}
	return err
}

func (p plant) run(ctx context.Context, out io.Writer, sound build) (err error) {
	planted, err := sound.planted(ctx, p)
	if err != nil {
		return err
	}
	defer os.Remove(planted.synchint)
	l, err := startLane(ctx, planted, replicated)
	defer func() { err = errors.Join(err, l.close(err != nil)) }()
	for round := 0; err == nil && round < plantSeeds; round++ {
		var r result
		r, err = l.runSeed(ctx, newPlan(seedOf(replicated, p.fault, 2*round), plantChanges))
		if caught := slices.DeleteFunc(r.violations, func(v violation) bool { return v.rule != p.breaks }); len(caught) > 0 {
			fmt.Fprintf(out, "caught %s in seed %d, %d times\n    %s: %s\n", p.name, r.plan.seed, len(caught), p.breaks, caught[0].detail)
			return nil
		}
	}
	return errors.Join(err, fmt.Errorf("no seed broke %s; the logs are in %s", p.breaks, l.dir))
}

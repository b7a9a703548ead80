package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/server"
)

func TestRotatingKeysUnderTrafficLosesNoPush(t *testing.T) {
	s := newSite(t)
	p := s.serve(nil)
	path := filepath.Join(s.dir, "keyset.json")
	old := strings.Fields(s.ok("keys", "list"))[0]
	var recipients, tokens []string
	traffic := func() {
		recipients = append(recipients, fmt.Sprint("user", len(recipients)))
		tokens = append(tokens, p.enroll(recipients[len(recipients)-1], "ios", s.apns.Server))
		p.notify(recipients[len(recipients)-1])
	}
	// step keeps enrolling and notifying from before a command until it has ended.
	step := func(args ...string) error {
		traffic()
		ended := make(chan error)
		go func() {
			_, err := s.try(nil, append([]string{"keys"}, args...)...)
			ended <- err
		}()
		for {
			select {
			case err := <-ended:
				s.hide(string(must(os.ReadFile(path))))
				return err
			case <-time.After(100 * time.Millisecond):
				traffic()
			}
		}
	}

	require.NoError(t, step("add"))
	require.NoError(t, step("promote"))
	require.ErrorContains(t, step("remove", old), "run `synchint keys reseal` first")
	require.Eventually(t, func() bool {
		return strings.Contains(p.log.String(), "primary="+strings.Fields(s.ok("keys", "list"))[1])
	}, patience, tick)
	require.NoError(t, step("reseal"))
	began := time.Now()
	require.NoError(t, step("remove", old))
	require.GreaterOrEqual(t, time.Since(began), server.KeysetDelay, "remove must outwait a process that still seals with the key")
	require.NotContains(t, s.ok("keys", "list", "--json"), old)
	require.Equal(t, os.FileMode(0o600), must(os.Stat(path)).Mode())
	s.awaitAttempts("accepted", len(tokens))

	p.stop()
	s.serve(nil).notify(recipients...)
	s.awaitAttempts("accepted", 2*len(tokens))
	for _, token := range tokens {
		require.Equal(t, 2, s.apns.Count(token))
	}
}

func TestAKeysetThatLacksANeededKeyIsNeverUsed(t *testing.T) {
	s := newSite(t)
	p := s.serve(nil)
	token := p.enroll("ann", "ios", s.apns.Server)
	needed := strings.Fields(s.ok("keys", "list"))[0]
	s.save("backup.json", must(os.ReadFile(filepath.Join(s.dir, "keyset.json"))))

	s.save("keyset.json", newKeyset())
	require.Eventually(t, func() bool { return strings.Contains(p.log.String(), devices.ErrKeyMissing.Error()) }, patience, tick)
	p.notify("ann")
	s.awaitAttempts("accepted", 1)
	p.stop()

	for _, command := range [][]string{{"serve"}, {"keys", "reseal"}} {
		_, err := s.try(nil, command...)
		require.ErrorIs(t, err, devices.ErrKeyMissing)
		require.ErrorContains(t, err, needed)
	}
	report, _ := s.try(nil, "doctor")
	require.Regexp(t, `FAIL +keyset .*`+needed+`.*\n +fix: restore the keyset`, report)

	s.serve(settings{"keyset_file": "backup.json"}).notify("ann")
	s.awaitAttempts("accepted", 2)
	require.Equal(t, 2, s.apns.Count(token))
}

package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func TestTheLogGoesOnWhereItStopped(t *testing.T) {
	server, err := embedded.Start(embedded.Options{Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer server.Stop()
	conn, err := server.Connect()
	require.NoError(t, err)
	defer conn.Close()
	broker, err := nats.New(conn, nats.Config{})
	require.NoError(t, err)
	_, err = broker.Ensure(t.Context())
	require.NoError(t, err)

	path, want := filepath.Join(t.TempDir(), "audit.jsonl"), ""
	for _, device := range []string{"first", "second"} {
		_, err := pipeline.Outcomes.Publish(t.Context(), broker, device, pipeline.Parcel[pipeline.Outcome]{Items: []pipeline.Outcome{{
			Ref: pipeline.Ref{Try: 1, Slot: "ios"}, Tenant: "acme", Recipient: "ann", Device: device, Outcome: providers.Outcome{Class: providers.Accepted}}}})
		require.NoError(t, err)
		want += `{"attempt":"00000000-0000-0000-0000-000000000000","try":1,"tenant":"acme","recipient":"ann","device":"` +
			device + `","slot":"ios","outcome":"accepted"}` + "\n"

		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- run(ctx, server.URL(), path) }()
		var logged []byte
		require.Eventually(t, func() bool {
			logged, _ = os.ReadFile(path)
			return strings.Contains(string(logged), device)
		}, 30*time.Second, 20*time.Millisecond)
		stop()
		require.NoError(t, <-stopped)
		require.Equal(t, want, string(logged))
	}
}

package apns

import (
	"context"
	"crypto/tls"
	"runtime"
	"testing"
	"time"

	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/token"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

// BenchmarkSend compares the provider with a bare apns2 loop. The fake's work is counted in both.
func BenchmarkSend(b *testing.B) {
	const inFlight = 1000
	server, config := startFake(b, fake.Options{Lean: true})
	run := func(name string, send func(providers.Push) bool) {
		b.Run(name, func(b *testing.B) {
			require.True(b, send(providertest.NewPush(server.NewToken())))
			b.ReportAllocs()
			b.SetParallelism(inFlight / runtime.GOMAXPROCS(0))
			b.ResetTimer()
			b.RunParallel(func(loop *testing.PB) {
				for push := providertest.NewPush(server.NewToken()); loop.Next(); {
					if !send(push) {
						b.Error("a push was not accepted")
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "pushes/s")
		})
	}

	p := open(b, config)
	run("provider", func(push providers.Push) bool {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		return p.Send(ctx, []providers.Push{push})[0].Class == providers.Accepted
	})

	bare := apns2.NewTokenClient(&token.Token{AuthKey: p.signer.key, KeyID: server.KeyID, TeamID: server.TeamID})
	bare.Host = server.URL
	bare.HTTPClient.Transport.(*http2.Transport).TLSClientConfig = &tls.Config{RootCAs: server.RootCAs} //nolint:staticcheck // apns2's own transport
	run("bare", func(push providers.Push) bool {
		response, err := bare.Push(&apns2.Notification{ApnsID: push.ID.String(), CollapseID: providers.CollapseKey,
			DeviceToken: push.Token.Reveal(), Topic: server.Topic, Expiration: time.Now().Add(push.TTL),
			Priority: apns2.PriorityLow, PushType: apns2.PushTypeBackground, Payload: payload})
		return err == nil && response.Sent()
	})
}

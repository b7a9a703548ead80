package edgeauth

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/nats/embedded"
)

var crowd = flag.Int("crowd", 200, "edge clients in TestACrowdConnectsAtOnce")

func TestTheDocsShowTheTestedServerConfig(t *testing.T) {
	require.Contains(t, string(must(os.ReadFile("../../docs/edge-access.md"))), "```conf\n"+string(must(os.ReadFile(serverConfig)))+"```\n")
}

func TestAnyReplicaAnswers(t *testing.T) {
	s := startEmbedded(t)
	first, stop := s.serve(t, Config{})
	s.serve(t, Config{})
	stop()
	for range 10 {
		s.admit(t, must(first.Grant("acme", "alice")))
	}
}

func TestServeEndsWithItsConnection(t *testing.T) {
	gate := must(New(Config{URL: "ws://edge", Secrets: secrets(1), Issuer: issuer}))
	conn := must(startEmbedded(t).connectAuth())
	time.AfterFunc(50*time.Millisecond, conn.Close)
	require.Error(t, gate.Serve(t.Context(), conn))
}

func TestEncryptedCallouts(t *testing.T) {
	xkey := must(nkeys.CreateCurveKeys())
	s, _ := startExternal(t, func(o *server.Options) { o.AuthCallout.XKey = must(xkey.PublicKey()) })
	gate, _ := s.serve(t, Config{XKey: xkey})
	requireDenied(t, s.admit(t, must(gate.Grant("acme", "alice"))), ">")
	s.refuse(t, nats.Token("hello"))
}

func TestAResponderServesEveryNodeOfACluster(t *testing.T) {
	join := func(routes ...*url.URL) (site, *server.Server) {
		return startExternal(t, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("node", len(routes)), routes
			o.Cluster = server.ClusterOpts{Name: "edge", Host: "127.0.0.1", Port: server.RANDOM_PORT}
			o.JetStream = false // it would want every route beforehand, and plays no part here
		})
	}
	home, seed := join()
	gate, _ := home.serve(t, Config{})
	away, node := join(&url.URL{Scheme: "nats", Host: seed.ClusterAddr().String()})
	interested := func(s *server.Server, account, subject string) {
		require.Eventually(t, func() bool { return must(s.LookupAccount(account)).SubscriptionInterest(subject) }, patience, time.Millisecond)
	}
	interested(node, "AUTH", calloutSubject)

	alice := away.admit(t, must(gate.Grant("acme", "alice")))
	requireDenied(t, alice, "synchint.inv.acme.bob.>")
	own := subscribe(t, alice, "synchint.inv.acme.alice.>")
	interested(seed, "APP", "synchint.inv.acme.alice.notes")
	require.Equal(t, home.invalidate(t, "synchint", "acme", "alice"), next(t, own))
}

func TestACrowdConnectsAtOnce(t *testing.T) {
	running := must(embedded.Start(embedded.Options{Logger: quiet, Edge: &embedded.EdgeOptions{Listen: anyPort, Issuer: must(issuer.PublicKey())}}))
	t.Cleanup(running.Stop)
	s := site{edgeURL: running.EdgeURL(), services: closing(t, must(running.Connect())), connectAuth: running.ConnectAuth}
	gate, _ := s.serve(t, Config{})

	began, subs, tries := time.Now(), make([]*nats.Subscription, *crowd), make([]int, *crowd)
	var clients errgroup.Group
	for i := range subs {
		clients.Go(func() (err error) {
			grant := must(gate.Grant("acme", fmt.Sprint(i)))
			var conn *nats.Conn
			for ; conn == nil && time.Since(began) < 2*time.Minute; tries[i]++ { // as a real client would
				conn, err = s.dial(nats.Token(grant.Token))
			}
			if conn == nil {
				return err
			}
			subs[i] = must(closing(t, conn).SubscribeSync(grant.SubjectPrefix + ".>"))
			return conn.FlushTimeout(patience)
		})
	}
	require.NoError(t, clients.Wait())
	total := 0
	for _, n := range tries {
		total += n
	}
	t.Logf("%d clients connected in %s, with %d tries", *crowd, time.Since(began), total)
	for i, sub := range subs {
		require.Equal(t, s.invalidate(t, "synchint", "acme", fmt.Sprint(i)), next(t, sub))
	}
}

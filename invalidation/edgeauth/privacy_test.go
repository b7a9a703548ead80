package edgeauth

import (
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

func TestP12AClientReadsOnlyItsOwnSubjects(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{})
		alice := s.admit(t, must(gate.Grant("acme", "alice")))
		for _, subject := range []string{
			"synchint.inv.acme.bob.notes", "synchint.inv.acme.alice2.notes", "synchint.inv.acme.Alice.notes",
			"synchint.inv.globex.alice.notes", "other.inv.acme.alice.notes",
			">", "synchint.>", "synchint.inv.acme.>", "synchint.inv.acme.*.notes", "synchint.inv.*.alice.>", "*.inv.acme.alice.>",
			"_INBOX.>", "_INBOX.mine", "$JS.API.>", "$JS.EVENT.>", "$SYS.>", calloutSubject, "synchint.work.>", "synchint.work.intents",
		} {
			requireDenied(t, alice, subject)
		}
		own := subscribe(t, alice, "synchint.inv.acme.alice.notes")
		require.Equal(t, s.invalidate(t, "synchint", "acme", "alice"), next(t, own))
	})
}

func TestP12AClientPublishesNothing(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{})
		alice := s.admit(t, must(gate.Grant("acme", "alice")))
		everything := subscribe(t, s.services, ">")
		for _, subject := range []string{
			"synchint.inv.acme.alice.notes", "synchint.inv.acme.bob.notes", "synchint.work.intents", "_INBOX.x",
			"$JS.API.STREAM.LIST", "$JS.API.STREAM.DELETE.synchint", "$SYS.REQ.USER.INFO",
		} {
			// A reply subject or a trace header would have the server publish on the client's behalf.
			require.NoError(t, alice.PublishRequest(subject, "synchint.inv.acme.alice.reply", nil))
			require.NoError(t, alice.Flush())
			require.ErrorContains(t, alice.LastError(), fmt.Sprintf("Permissions Violation for Publish to %q", subject))
		}
		require.NoError(t, alice.PublishMsg(&nats.Msg{Subject: "x", Header: nats.Header{"Nats-Trace-Dest": {"synchint.work.intents"}}}))
		require.NoError(t, alice.Flush())
		_, err := everything.NextMsg(100 * time.Millisecond)
		require.ErrorIs(t, err, nats.ErrTimeout)
	})
}

func TestP12NoIDReachesAnother(t *testing.T) {
	ids := []string{"a", "A", "a.b", "a%2Eb", "b", "*", ">", "a.>", "a b", " ", "a\r\nb", "{{name()}}", "{{tag(x)}}", "é", "e\u0301", "用户"}
	longest := strings.Repeat("é", 128)
	owners := [][2]string{{"a.b", "c"}, {"a", "b.c"}, {longest, longest}}
	for _, id := range ids {
		owners = append(owners, [2]string{"acme", id}, [2]string{id, "alice"})
	}
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{})
		var subs []*nats.Subscription
		for _, owner := range owners {
			grant := must(gate.Grant(owner[0], owner[1]))
			conn := s.admit(t, grant)
			requireDenied(t, conn, "synchint.inv.acme.bob.notes")
			subs = append(subs, subscribe(t, conn, grant.SubjectPrefix+".>"))
		}
		for round := range 2 { // a stray message of the first round would arrive before the second
			for i, owner := range owners {
				subject := s.invalidate(t, "synchint", owner[0], owner[1])
				require.Equal(t, subject, next(t, subs[i]), "round %d, %q", round, owner)
			}
		}
		for i, sub := range subs {
			require.EqualValues(t, 2, must(sub.Delivered()))
			queued, _, err := sub.Pending()
			require.NoError(t, err)
			require.Zero(t, queued, "%q", owners[i])
		}
	})
}

func TestP12OnlyAGoodTokenGetsIn(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{})
		grant := must(gate.Grant("acme", "alice"))
		edited := func(from, to string) nats.Option { return nats.Token(strings.Replace(grant.Token, from, to, 1)) }
		signed := func(expires time.Time, key byte) nats.Option {
			return nats.Token(must(pass{grant.SubjectPrefix, expires.Unix()}.sign(secrets(key)())))
		}
		for name, login := range map[string]nats.Option{
			"anonymous":       nats.Name("nobody"),
			"not a token":     nats.Token("hello"),
			"expired":         signed(time.Now(), 1),
			"expiry of zero":  signed(time.Unix(0, 0), 1), // which to NATS means never
			"unknown key":     signed(grant.ExpiresAt, 2),
			"other recipient": edited("alice", "bob"),
			"other tenant":    edited("acme", "globex"),
			"wildcard":        edited("alice", "*"),
			"later expiry":    edited("alice.", "alice.1"),
			"no signature":    nats.Token(grant.Token[:strings.LastIndex(grant.Token, ".")+1]),
			"services login":  s.logins[0],
			"responder login": s.logins[1],
		} {
			t.Run(name, func(t *testing.T) { s.refuse(t, login) })
		}
		_, err := nats.Connect(s.tcpAddress, nats.Timeout(patience))
		require.ErrorIs(t, err, nats.ErrAuthorization)
		s.admit(t, grant)
	})
}

func TestP12AConnectionEndsWithItsToken(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{TTL: 3 * time.Second})
		grant := must(gate.Grant("acme", "alice"))
		conn := s.admit(t, grant)
		require.Eventually(t, conn.IsClosed, 10*time.Second, 5*time.Millisecond)
		require.False(t, time.Now().Before(grant.ExpiresAt))
		s.refuse(t, nats.Token(grant.Token))
		s.admit(t, must(gate.Grant("acme", "alice")))
	})
}

// The protocol lets a client send CONNECT again. That must not carry its subscriptions past the
// first token's expiry.
func TestP12ASecondLoginKeepsNothingOfTheFirst(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		gate, _ := s.serve(t, Config{})
		raw := must(net.Dial("tcp", s.tcpAddress))
		defer raw.Close()
		require.NoError(t, raw.SetDeadline(time.Now().Add(patience)))
		conn := textproto.NewConn(raw)
		say := func(text string) (heard string) {
			_, _ = io.WriteString(raw, text+"PING\r\n") // a server that hangs up keeps the promise too
			for {
				line, err := conn.ReadLine()
				if err != nil || line == "PONG" {
					return heard
				}
				heard += line + "\n"
			}
		}
		login := func(recipient string) string {
			return fmt.Sprintf("CONNECT {\"auth_token\":%q}\r\n", must(gate.Grant("acme", recipient)).Token)
		}
		hearsAlice := func() bool {
			subject := s.invalidate(t, "synchint", "acme", "alice")
			require.NoError(t, s.services.Flush())
			return strings.Contains(say(""), "MSG "+subject)
		}
		say(login("alice") + "SUB synchint.inv.acme.alice.> 1\r\n")
		require.True(t, hearsAlice())
		say(login("bob"))
		require.False(t, hearsAlice())
	})
}

func TestP12ARotatedSecretWorksUntilItIsRemoved(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		var keys atomic.Value
		keys.Store(secrets(1)())
		gate, _ := s.serve(t, Config{Secrets: func() [][]byte { return keys.Load().([][]byte) }})
		before := must(gate.Grant("acme", "alice"))
		keys.Store(secrets(2, 1)())
		after := must(gate.Grant("acme", "alice"))
		s.admit(t, before)
		s.admit(t, after)
		keys.Store(secrets(2)())
		s.refuse(t, nats.Token(before.Token))
		s.admit(t, after)
	})
}

func TestP12DeploymentsShareAServerAndNothingElse(t *testing.T) {
	onBothServers(t, func(t *testing.T, s site) {
		blue, _ := s.serve(t, Config{Namespace: "blue", Secrets: secrets(1)})
		green, _ := s.serve(t, Config{Namespace: "green", Secrets: secrets(2)})
		for range 10 { // the two responders race, so once could be luck
			for gate, other := range map[*Gate]string{blue: "green", green: "blue"} {
				grant := must(gate.Grant("acme", "alice"))
				conn := s.admit(t, grant)
				requireDenied(t, conn, other+".inv.acme.alice.>")
				own := subscribe(t, conn, grant.SubjectPrefix+".>")
				require.Equal(t, s.invalidate(t, gate.config.Namespace, "acme", "alice"), next(t, own))
			}
		}
		s.refuse(t, nats.Token(strings.Replace(must(blue.Grant("acme", "alice")).Token, "blue", "green", 1)))
		s.refuse(t, nats.Token(must(pass{"green.inv.acme.alice", time.Now().Unix() + 60}.sign(secrets(1)()))))
	})
}

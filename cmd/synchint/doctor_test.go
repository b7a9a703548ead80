package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/doctor"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/providers/fake"
)

// examine returns doctor's findings, a line each, and checks that only a failure fails the command.
func (s *site) examine(changes settings, flags ...string) (report string) {
	stdout, err := s.try(changes, append([]string{"doctor", "--json"}, flags...)...)
	var findings []doctor.Finding
	require.NoError(s.t, json.Unmarshal([]byte(stdout), &findings), err)
	for _, f := range findings {
		report += fmt.Sprintf("%s %s: %s => %s\n", f.Status, f.Check, strings.Join(strings.Fields(f.Detail), " "), f.Fix)
	}
	assert.Equal(s.t, strings.Contains(report, "FAIL"), err != nil, report)
	return report
}

func TestDoctorFindsEachFaultAndSaysHowToFixIt(t *testing.T) {
	s := newSite(t)
	for name, body := range map[string]string{"denies": "false", "allows": "true", "shrugs": "NULL::boolean", "casts": "$2::uuid IS NULL"} {
		s.exec(fmt.Sprintf(`CREATE FUNCTION %s(text, text, text, text) RETURNS boolean LANGUAGE sql AS 'SELECT %s'`, name, body))
	}
	s.settings["authority"] = "{sql: denies}"
	p := s.serve(nil, "--stages", "http")
	p.enroll("ann", "ios", s.apns.Server)
	p.stop()
	// A scratch database runs without fsync, which is worth a warning.
	require.Regexp(t, `^(ok database.*|warn database: fsync.*)\n(ok .*\n){8}$`, s.examine(nil))

	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+password {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"allowed": []}`)
	}))
	defer endpoint.Close()
	fcm := must(fake.NewFCM(fake.Options{}))
	defer fcm.Close()
	fcm.RefuseExchanges(true)
	s.save("fcm.json", fcm.ServiceAccountJSON)
	s.save("fcm.ca", fcm.CAPEM)
	require.NoError(t, os.Chmod(s.save("open.json", must(os.ReadFile(s.dir+"/keyset.json"))), 0o644))
	nats := func(text string) settings {
		return settings{"nats": fmt.Sprintf("{url: %q}", startNATS(t, "listen: \"127.0.0.1:-1\"\n"+text).ClientURL())}
	}
	quoted := func(url string) settings { return settings{"database_url": fmt.Sprintf("%q", url)} }

	for want, fault := range map[string]settings{
		`FAIL database: .*refused.* => check database_url.*\nskip migrations`: quoted("postgres://app:" + password + "@" + freeAddress(t) + "/app"),
		`FAIL database: .*read-only => point database_url at the primary`:     quoted(s.pool.Config().ConnString() + "&default_transaction_read_only=on"),
		`FAIL migrations: .* => run .synchint migrate`:                        quoted(pgtest.URL(t)),
		`FAIL nats: .* => check nats.url`:                                     {"nats": fmt.Sprintf(`{url: "nats://%s"}`, freeAddress(t))},
		`FAIL nats: .*Authorization Violation => .*credentials`:               nats("authorization {user: app, password: other}"),
		`FAIL nats: .* => enable JetStream`:                                   nats(""),
		`FAIL nats: .* => set max_payload`:                                    nats(fmt.Sprintf("max_payload: 65536, jetstream {store_dir: %q}", t.TempDir())),
		`FAIL nats: .* => set nats.data_dir`:                                  {"nats": "{data_dir: apns.p8/nats}"},
		`FAIL keyset: .* => .*synchint keygen.*restore`:                       {"keyset_file": "absent"},
		`warn keyset: .* => chmod 600 .*open.json`:                            {"keyset_file": "open.json"},
		`FAIL authority: .*does not exist.* => the function takes`:            {"authority": "{sql: absent}"},
		`warn authority: it allows a stranger => check`:                       {"authority": "{sql: allows}"},
		`warn authority: it answers null.* => .*EXISTS`:                       {"authority": "{sql: shrugs}"},
		`warn authority: .*uuid.* => compare ids as text`:                     {"authority": "{sql: casts}"},
		`warn authority: allow_all.* => write`:                                {"authority": "{allow_all: true}"},
		`FAIL authority: .*401.* => .*accept our token`:                       {"authority": fmt.Sprintf("{url: %q, token: %s-wrong}", endpoint.URL, password)},
		`FAIL authority: it gave 0 answers.* => answer every question`:        {"authority": fmt.Sprintf("{url: %q, token: %s}", endpoint.URL, password)},
		`FAIL slot fcm: .* => check that the credentials are current`: {
			"slots": fmt.Sprintf("{fcm: {provider: fcm, endpoint: %q, ca_file: fcm.ca, credentials_file: fcm.json}}", fcm.URL)},
		`warn devices: 1 devices .*"ios".* => configure that slot`: {"slots": ""},
	} {
		assert.Regexp(t, want, s.examine(fault))
	}
	require.Zero(t, s.apns.Total(), "without --send, doctor pushes nothing")
}

func TestDoctorSendShowsTheAnswerAndCostsNoToken(t *testing.T) {
	s := newSite(t)
	p := s.serve(nil)
	token := p.enroll("ann", "ios", s.apns.Server)
	for want, reply := range map[string]fake.Reply{
		`ok send: apns answered: accepted.*not delivery`:  fake.Accept,
		`FAIL send: .*Unregistered => .*enroll again`:     fake.DeadToken,
		`FAIL send: .*BadDeviceToken => .*sandbox`:        fake.Error(http.StatusBadRequest, "BadDeviceToken"),
		`FAIL send: .* => check the slot's credentials`:   fake.BadCredentials,
		`FAIL send: .* => the provider asks to try later`: fake.Throttled,
		`FAIL send: .* => the push may or may not`:        fake.LostResponse,
	} {
		before := s.apns.Count(token)
		s.apns.Script(token, reply)
		assert.Regexp(t, want, s.examine(nil, "--send", "acme", "ann", "phone"))
		require.Equal(t, before+1, s.apns.Count(token), reply.Name)
	}
	require.Regexp(t, `FAIL send: .* => see .synchint explain`, s.examine(nil, "--send", "acme", "ann", "tablet"))
	p.notify("ann")
	s.awaitAttempts("accepted", 1)
}

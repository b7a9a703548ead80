package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/localpg"
	"github.com/synchint/synchint/providers/fake"
)

func TestServePushesThroughEveryProvider(t *testing.T) {
	s := newSite(t)
	fcm, expo, web := must(fake.NewFCM(fake.Options{})), must(fake.NewExpo(fake.Options{})), must(fake.NewWebPush(fake.Options{}))
	s.save("apns.pem", s.apns.CertificatePEM)
	s.save("fcm.json", fcm.ServiceAccountJSON)
	s.save("vapid.pem", web.VAPIDKeyPEM)
	fmt.Fprintln(&s.secrets, expo.AccessToken)
	fakes := map[string]*fake.Server{"key": s.apns.Server, "cert": s.apns.Server, "fcm": fcm.Server, "expo": expo.Server, "web": web.Server}
	for slot, provider := range fakes {
		s.save(slot+".ca", provider.CAPEM)
		t.Cleanup(provider.Close)
	}
	s.settings["slots"] = fmt.Sprintf(`
  key: %[2]s
  cert: %[3]s
  fcm: {provider: fcm, endpoint: %[4]q, ca_file: fcm.ca, credentials_file: fcm.json, %[1]s}
  expo: {provider: expo, endpoint: %[5]q, ca_file: expo.ca, access_token: %[6]q, %[1]s}
  web: {provider: webpush, allowed_hosts: [%[7]q], ca_file: web.ca, vapid_key_file: vapid.pem, subject: %[8]q, %[1]s}`,
		unpaced, s.apnsSlot("key_file: apns.p8"), s.apnsSlot("cert_file: apns.pem"), fcm.URL, expo.URL, expo.AccessToken, web.Host, web.Subject)
	p := s.serve(nil)

	tokens := map[string]string{}
	for slot, provider := range fakes {
		tokens[slot] = p.enroll(slot, slot, provider)
		provider.Script(tokens[slot], fake.Throttled.WithRetryAfter("1")) // so that the paths of failure are logged too
	}
	p.notify("key", "cert", "fcm", "expo", "web")
	s.awaitAttempts("accepted", len(fakes))
	for slot, provider := range fakes {
		require.Equal(t, 2, provider.Count(tokens[slot]), slot)
		require.Contains(t, s.ok("explain", "acme", slot), "Accepted by the provider")
		require.Regexp(t, `ok +send +\w+ answered: accepted`, s.ok("doctor", "--send", "acme", slot, "phone"))
		require.Equal(t, 3, provider.Count(tokens[slot]), slot)
		require.Empty(t, provider.Violations())
		s.hide(provider.Submissions(tokens[slot])[0].Credential)
	}
	require.NotEmpty(t, s.apns.Submissions(tokens["key"])[0].Credential)
	require.Empty(t, s.apns.Submissions(tokens["cert"])[0].Credential, "a certificate needs no header")
	require.Regexp(t, `slot web +\w+`, s.ok("status"))
	fmt.Fprint(&s.printed, p.call(http.MethodGet, "/metrics", ""))
}

func TestEachStageRunsAloneOnOneNATS(t *testing.T) {
	s := newSite(t)
	address := freeAddress(t)
	login := "user: app, password: " + password
	api := s.serve(settings{"nats": fmt.Sprintf("{data_dir: nats, listen: %q, %s}", address, login)}, "--stages", "http")
	token := api.enroll("ann", "ios", s.apns.Server)
	api.notify("ann")

	s.settings["nats"] = fmt.Sprintf(`{url: "nats://%s", %s}`, address, login)
	for _, stage := range synchint.StageNames() {
		worker := s.serve(nil, "--stages", stage)
		status, _ := worker.request(http.MethodGet, "/v1/tenants/acme/recipients/ann/devices", "")
		require.Equal(t, http.StatusNotFound, status, "only the http stage serves the API")
		if state, pauses := map[string]string{"coalesce": "registered", "prepare": "prepared", "receipts": "accepted"}[stage]; pauses {
			s.awaitAttempts(state, 1)
			require.Equal(t, state == "accepted", s.apns.Count(token) == 1, stage)
		}
	}
}

func TestServeWaitsForAndOutlivesPostgresAndNATS(t *testing.T) {
	t.Parallel()
	postgres := must(localpg.Start(t.Context(), localpg.Options{Private: true, TCP: true}))
	t.Cleanup(func() { require.NoError(t, postgres.Stop()) })
	s := siteOn(t, must(postgres.NewDatabase(t.Context())))
	fmt.Fprintln(&s.secrets, s.pool.Config().ConnConfig.Password)
	s.ok("migrate")
	address := freeAddress(t)
	broker := fmt.Sprintf("listen: %q, jetstream {store_dir: %q}", address, t.TempDir())
	require.NoError(t, postgres.Crash())

	p := s.start(settings{"nats": fmt.Sprintf(`{url: "nats://%s"}`, address)})
	p.call(http.MethodGet, "/healthz", "")
	_, err := s.try(nil, "health", "--url", p.url+"/readyz")
	require.ErrorContains(t, err, "not ready: 503")
	require.NoError(t, postgres.Restart(t.Context()))
	p.enroll("early", "ios", s.apns.Server)
	p.notify("early")
	p.awaitReadyz(http.StatusServiceUnavailable)
	nats := startNATS(t, broker)
	p.awaitReadyz(http.StatusOK)
	require.Equal(t, "ready\n", s.ok("health", "--url", p.url+"/readyz"))
	s.awaitAttempts("accepted", 1)

	nats.Shutdown()
	p.awaitReadyz(http.StatusServiceUnavailable)
	startNATS(t, broker)
	p.awaitReadyz(http.StatusOK)
	p.requirePush("after-nats")

	require.NoError(t, postgres.Crash())
	p.awaitReadyz(http.StatusServiceUnavailable)
	require.NoError(t, postgres.Restart(t.Context()))
	p.awaitReadyz(http.StatusOK)
	p.requirePush("after-postgres")
}

func TestASecondEmbeddedNATSIsRefused(t *testing.T) {
	s := newSite(t)
	first := s.serve(nil)
	_, err := s.try(nil, "serve")
	require.ErrorContains(t, err, "nats.data_dir")
	_, err = s.try(settings{"nats": "{data_dir: other}"}, "serve")
	require.ErrorIs(t, err, synchint.ErrSecondEmbeddedNATS)
	first.requirePush("ann")
	first.stop()
	s.serve(settings{"nats": "{data_dir: other}"}).requirePush("bob")
}

func TestServeSaysAtOnceThatItCannotCallTheAuthority(t *testing.T) {
	s := newSite(t)
	s.settings["http"] = fmt.Sprintf("{listen: %q}", freeAddress(t))
	s.serve(settings{"authority": "{sql: app.misspelt}"})
	require.Eventually(t, func() bool { return strings.Contains(s.printed.String(), "the authority cannot be called") }, patience, tick)
	require.Equal(t, "ready\n", s.ok("health"), "which finds the address in the configuration")
}

package httpapi

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/invalidation/edgeauth"
)

func (r *rig) change(revision int) {
	r.expect(202, "POST", acme+"/changes", fmt.Sprintf(`{"topic": "notes", "revision": "%d", "recipients": ["ann"]}`, revision))
}

func TestTheLifeOfADevice(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	require.Contains(t, r.refusal(404, "PUT", phone+"/preferences", `{"muted": true}`), "not enrolled")

	const subscription = `{"endpoint": "https://push.example/secret", "expirationTime": null, "keys": {"auth": "a"}}`
	for i, c := range []struct{ field, sent string }{
		{`"token": "secret", "subscription": null, "expires_at": null`, "secret"},
		{`"installation_id": "secret"`, "fid:secret"},
		{`"subscription": ` + subscription, subscription},
	} {
		r.expect(204, "PUT", phone, `{"slot": "ios", `+c.field+`}`)
		r.change(i + 1)
		require.Equal(t, c.sent, r.nextPush())
		r.awaitState("accepted")
		require.NotContains(t, r.expect(200, "GET", ann+"/devices", ""), "secret")
	}
	r.expect(204, "POST", phone+"/synced", `{"topic": "notes", "revision": "3"}`)
	require.Len(t, r.awaitState("synced").Attempts, 3)

	r.expect(204, "PUT", phone, `{"slot": "ios", "token": "t", "platform": "ios", "muted": true}`)
	r.awaitState("muted")
	r.expect(204, "PUT", phone+"/preferences", `{"suppressed_until": "2099-01-01T02:00:00+02:00"}`)
	require.Equal(t, time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC), r.awaitState("suppressed").SuppressedUntil)
	r.expect(204, "DELETE", phone, "")
	r.awaitState("not_enrolled")

	for _, other := range []string{acme + "/recipients/bob", "/v1/tenants/globex/recipients/ann"} {
		r.expect(204, "PUT", other+"/devices/phone", `{"slot": "ios", "token": "t"}`)
	}
	const everyone = `SELECT tenant || '/' || recipient FROM synchint.devices ORDER BY 1`
	r.expect(204, "DELETE", ann, "")
	require.Equal(t, []string{"acme/bob", "globex/ann"}, r.texts(everyone))
	require.Contains(t, r.expect(200, "GET", ann+"/devices", ""), `"devices":[]`)
	r.expect(204, "DELETE", acme, "")
	require.Equal(t, []string{"globex/ann"}, r.texts(everyone))
}

// P8.
func TestNoRefusalRepeatsAToken(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const token = "0123456789abcdef0123456789abcdef"
	for body, want := range map[string]string{
		`{"slot": "ios", "token": "badTOKEN"}`:                      "token does not fit slot ios",
		`{"token": "TOKEN"}`:                                        `use one of ["ios"]`,
		`{"slot": "TOKEN", "token": "TOKEN"}`:                       "slot is not a configured slot",
		`{"slot": "ios", "token": "TOKEN", "platform": "TOKEN"}`:    "platform must be one of",
		`{"slot": "ios", "token": ["TOKEN"]}`:                       "token must be a string",
		`{"slot": "ios", "token": "TOKEN", "muted": "TOKEN"}`:       "muted must be true or false",
		`{"slot": "ios", "token": "TOKEN", "expires_at": "TOKEN"}`:  "expires_at must be an RFC 3339 time",
		`{"slot": "ios", "tokn": "TOKEN"}`:                          "tokn is not a field",
		`{"slot": "ios", "TOKEN": true}`:                            "is not a field",
		`{"slot": "ios", "subscription": "TOKEN"}`:                  "subscription must be a JSON object",
		`{"slot": "ios", "subscription": {"TOKEN": 1, "TOKEN": 2}}`: "appears twice",
		`{"slot": "ios", "subscription": {"endpoint": TOKEN}}`:      "not valid JSON",
		`{"slot": "ios", "token": "t", "installation_id": "TOKEN"}`: "exactly one of",
		`{"slot": "ios"}`:                 "exactly one of",
		`{"slot": "ios", "token": "TOKEN`: "ends before",
		`slot=ios&token=TOKEN`:            "not valid JSON",
		`"TOKEN"`:                         "must be a JSON object",
	} {
		body = strings.ReplaceAll(body, "TOKEN", token)
		require.Contains(t, r.refusal(422, "PUT", phone, body), want)
		require.NotContains(t, r.expect(422, "PUT", phone, body), token[:8])
	}
	require.NotContains(t, r.expect(422, "PUT", phone+"?"+token+"="+token, "{}"), token[:8])
	require.NotContains(t, r.log.String(), token[:8])
	require.Empty(t, r.texts(`SELECT device FROM synchint.devices`))
}

func TestEdgeToken(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	require.Contains(t, r.refusal(404, "POST", ann+"/edge-token", ""), "add edge: {listen:")
	var err error
	r.api.Edge, err = edgeauth.New(edgeauth.Config{URL: "ws://127.0.0.1:8081", Secrets: func() [][]byte { return [][]byte{make([]byte, 32)} }})
	require.NoError(t, err)

	got := r.send(acmeKey, "POST", acme+"/recipients/a.b/edge-token", nil)
	require.Equal(t, "no-store", got.header.Get("Cache-Control"))
	grant := parse[edgeauth.Grant](t, got.body)
	require.Equal(t, []string{"ws://127.0.0.1:8081", "synchint.inv.acme.a%2Eb"}, []string{grant.URL, grant.SubjectPrefix})
	require.NotEmpty(t, grant.Token)
	require.True(t, grant.ExpiresAt.After(time.Now()))
	r.expect(422, "POST", acme+"/recipients/%FF/edge-token", "")
}

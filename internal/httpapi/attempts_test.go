package httpapi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

func TestAWayOutOfQuarantine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.expect(204, "PUT", phone, `{"slot": "ios", "token": "lose"}`)
	r.change(1)
	require.Equal(t, "lose", r.nextPush())
	r.awaitState("quarantined")
	page := parse[store.AttemptPage](t, r.expect(200, "GET", acme+"/attempts?state=quarantined", ""))
	require.Len(t, page.Attempts, 1)
	require.Equal(t, []string{"1"}, page.Attempts[0].Revisions)
	attempt := acme + "/attempts/" + page.Attempts[0].ID.String()
	require.Contains(t, r.expect(200, "GET", attempt, ""), `"reconciliations":[]`)

	const refused = `{"try": 1, "outcome": "refused", "evidence": "line 7 of the provider's log"}`
	elsewhere := strings.Replace(attempt, "acme", "globex", 1)
	r.expect(404, "GET", elsewhere, "")
	r.expect(404, "POST", elsewhere+"/reconcile", refused)
	require.Contains(t, r.refusal(422, "POST", acme+"/attempts/7/reconcile", refused), "UUID")
	require.Contains(t, r.refusal(422, "POST", attempt+"/reconcile", `{"try": 1, "outcome": "refused", "evidence": " "}`), "evidence must")
	require.Contains(t, r.refusal(422, "POST", attempt+"/reconcile", `{"try": 1, "outcome": "maybe", "evidence": "e"}`), "outcome must")
	require.Contains(t, r.refusal(422, "POST", attempt+"/reconcile", `{"try": "1"}`), "try must be a whole number")
	require.Contains(t, r.refusal(409, "POST", attempt+"/reconcile", `{"try": 2, "outcome": "refused", "evidence": "e"}`), "quarantined try is 1")

	r.expect(204, "PUT", phone, `{"slot": "ios", "token": "second"}`)
	require.JSONEq(t, `{"state": "refused"}`, r.send(acmeKey, "POST", attempt+"/reconcile", strings.NewReader(refused)).body)
	r.expect(409, "POST", attempt+"/reconcile", refused)
	require.Equal(t, "second", r.nextPush())
	r.awaitState("accepted")

	detail := parse[store.AttemptDetail](t, r.expect(200, "GET", attempt, ""))
	require.Equal(t, 2, detail.Tries)
	require.Len(t, detail.Reconciliations, 1)
	require.Equal(t, "acme-backend", detail.Reconciliations[0].GivenBy)
	require.JSONEq(t, `{"attempts": []}`, r.expect(200, "GET", acme+"/attempts?state=quarantined", ""))
}

func TestAttemptsArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.expect(204, "PUT", phone, `{"slot": "ios", "token": "t"}`)
	for revision := range 3 {
		r.change(revision)
		r.nextPush()
	}
	first := parse[store.AttemptPage](t, r.expect(200, "GET", acme+"/attempts?recipient=ann&limit=2", ""))
	require.Len(t, first.Attempts, 2)
	last := parse[store.AttemptPage](t, r.expect(200, "GET", acme+"/attempts?recipient=ann&limit=2&cursor="+first.Next, ""))
	require.Len(t, last.Attempts, 1)
	require.Empty(t, last.Next)
	require.JSONEq(t, `{"attempts": []}`, r.expect(200, "GET", acme+"/attempts?recipient=bob", ""))

	for query, want := range map[string]string{"limit=0": "limit: ", "limit=501": "limit: ", "limit=x": "limit: ",
		"cursor=x": "cursor must", "state=lost": "state must be one of", "stat=failed": "stat: unknown"} {
		require.Contains(t, r.refusal(422, "GET", acme+"/attempts?"+query, ""), want)
	}
}

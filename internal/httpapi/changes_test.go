package httpapi

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChangeIsStoredAsItWasSent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.expect(202, "POST", acme+"/changes", `{"topic": "nobody", "revision": "0", "recipients": [], "origin": null}`)
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	request, err := http.NewRequest(http.MethodPost, r.server.URL+acme+"/changes", strings.NewReader(
		`{"topic": "\ud83d\ude00", "revision": "18446744073709551615", "recipients": ["bob", "ann"], "origin": {"recipient": "ann", "device": "mac"}}`))
	require.NoError(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + acmeKey}, "Traceparent": {trace}}
	response, err := r.server.Client().Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, []string{"acme 😀 18446744073709551615 {ann,bob} ann mac " + trace},
		r.texts(`SELECT concat_ws(' ', tenant, topic, revision, recipients, origin_recipient, origin_device, traceparent) FROM synchint.outbox`))
}

func TestABadChangeNamesItsFieldAndStoresNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const good = `{"topic": "notes", "revision": "7", "recipients": ["ann"]}`
	for _, c := range []struct{ old, new, want string }{
		{`"7"`, `7`, "revision must be a decimal string"},
		{`"7"`, `null`, "revision must be a decimal string"},
		{`"7"`, `"07"`, "revision must be"},
		{`"7"`, `"+7"`, "revision must be"},
		{`"7"`, `"-1"`, "revision must be"},
		{`"7"`, `"7.0"`, "revision must be"},
		{`"7"`, `"18446744073709551616"`, "revision must be"},
		{`"revision": "7",`, ``, "revision must be"},
		{`"notes"`, `""`, "topic must be 1 to 256 bytes"},
		{`"notes"`, `5`, "topic must be a string"},
		{`"notes"`, `"a\u0000"`, "topic must be UTF-8"},
		{`"notes"`, `"\ud800"`, "topic is not valid JSON"},
		{`"ann"`, "\"ann\", \"\xff\"", "recipients[1] is not valid JSON"},
		{`"ann"`, `"ann", null`, "none null"},
		{`"ann"`, `"ann", 5`, "each a string"},
		{`"ann"`, `["ann"]`, "each a string"},
		{`"ann"`, `"ann", ""`, "recipients[1] must be 1 to 256 bytes"},
		{`["ann"]`, `"ann"`, "recipients must be a list"},
		{`["ann"]`, `null`, "recipients must be a list"},
		{`, "recipients": ["ann"]`, ``, "recipients is required"},
		{`}`, `, "origin": {"recipient": "ann"}}`, "origin.device"},
		{`}`, `, "origin": {}}`, "origin.device"},
		{`}`, `, "origin": "ann"}`, "origin must be a JSON object"},
		{`}`, `, "topic": "other"}`, "topic appears twice"},
		{`"topic"`, `"Topic"`, "Topic is not a field"},
		{`}`, `} {}`, "nothing after it"},
		{`}`, ``, "ends before its JSON does"},
		{good, `[]`, "the body must be a JSON object"},
	} {
		require.Contains(t, r.refusal(422, "POST", acme+"/changes", strings.Replace(good, c.old, c.new, 1)), c.want)
	}
	require.Contains(t, r.refusal(400, "POST", acme+"/changes", ""), "body is required")
	require.Empty(t, r.texts(`SELECT topic FROM synchint.outbox`))
}

func TestAMillionRecipientsFit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := []byte(`{"topic": "notes", "revision": "1", "recipients": ["0"`)
	for i := 1; i < 1_000_000; i++ {
		body = append(strconv.AppendInt(append(body, `,"`...), int64(i), 10), '"')
	}
	r.expect(202, "POST", acme+"/changes", string(body)+"]}")
	require.Equal(t, []string{"1000000"}, r.texts(`SELECT sum(size)::text FROM synchint.outbox`))
}

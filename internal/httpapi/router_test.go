package httpapi

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/invalidation"
)

func TestAnIDInAPathMayHoldAnyText(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spellings := map[string]string{"é%2F{x}": "é/{x}", "a+b": "a+b"}
	for _, id := range []string{"/", "//", "a/b", "%", "%2F", "%25", ".", "..", "../..", "devices", "a b?c#d;e", "日本", "\n\x1b", strings.Repeat("/", 256)} {
		spellings[url.PathEscape(id)], spellings[invalidation.Escape(id)] = id, id
	}
	for spelling, id := range spellings {
		recipient := "/v1/tenants/" + spelling + "/recipients/" + spelling
		r.expect(204, "PUT", recipient+"/devices/"+spelling, `{"slot": "ios", "token": "t"}`)
		got := parse[synchint.Explanation](t, r.expect(200, "GET", recipient+"/devices", ""))
		require.Len(t, got.Devices, 1)
		require.Equal(t, []string{id, id, id}, []string{got.Tenant, got.Recipient, got.Devices[0].Device})
	}
	for _, spelling := range []string{"%FF", "a%00", strings.Repeat("a", 257)} {
		require.Contains(t, r.refusal(422, "PUT", ann+"/devices/"+spelling, `{"slot": "ios", "token": "t"}`), "device must be")
	}
}

func TestAnOddPathNeverDeletesItsParent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.expect(204, "PUT", phone, `{"slot": "ios", "token": "t"}`)
	for path, status := range map[string]int{
		acme + "/recipients/..": 204, ann + "/devices/..": 204, ann + "/devices/.": 204,
		acme + "/recipients/": 404, acme + "/": 404, ann + "/devices/": 404, ann + "/": 404,
		"/v1/tenants//acme": 400, acme + "/recipients//devices/phone": 400, ann + "/devices": 405,
	} {
		got := r.send(adminKey, "DELETE", path, nil)
		require.Equal(t, status, got.status, path)
		require.Empty(t, got.header.Get("Location"))
	}
	require.Equal(t, []string{"active"}, r.texts(`SELECT state::text FROM synchint.devices`))
	r.expect(404, "GET", "/docs", "")
}

package main

import (
	"io"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/providers/webpush"
)

func keygen(t *testing.T, flags ...string) (stdout, stderr string) {
	var out, remarks strings.Builder
	require.NoError(t, run(t.Context(), append([]string{"keygen"}, flags...), &out, &remarks))
	return out.String(), remarks.String()
}

func lastWord(text string) string {
	words := strings.Fields(text)
	return words[len(words)-1]
}

func TestKeygenPrintsOnlyTheSecretOnStandardOutput(t *testing.T) {
	keyset, remark := keygen(t)
	require.Equal(t, keyset, string(must(must(devices.ParseKeyset([]byte(keyset))).Export())))
	require.Empty(t, remark)
	another, _ := keygen(t)
	require.NotEqual(t, keyset, another)

	key, remark := keygen(t, "--vapid")
	require.Regexp(t, `^-----BEGIN [^-]+-----\n[^-]+-----END [^-]+-----\n$`, key)
	require.Equal(t, must(webpush.PublicKey([]byte(key))), lastWord(remark))

	seed, remark := keygen(t, "--issuer")
	require.Equal(t, must(must(nkeys.FromSeed([]byte(strings.TrimSpace(seed)))).PublicKey()), lastWord(remark))

	require.ErrorContains(t, run(t.Context(), []string{"keygen", "--vapid", "--issuer"}, io.Discard, io.Discard), "can't be used together")
}

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/importer"
)

func TestImportStoresGoodRowsAndReportsTheRest(t *testing.T) {
	s := newSite(t)
	token := strings.Repeat("ab", 32)
	file := s.save("tokens.csv", []byte("User ID;Device ID;OS;apns;Updated At\n"+
		"ann;phone;iOS;"+token+";01/02/2024 10:00\n"+
		strings.Repeat("bob;phone;iOS;"+token+"x;\n", 12)+
		"cat;phone;"+token+";"+token+";\n"))
	report := filepath.Join(s.dir, "refused.csv")
	args := []string{"devices", "import", file, "--tenant=acme", "--slot=ios=ios", "--map=token=apns", "--date-order=dmy", "--timezone=Europe/Paris"}
	stored := func() (rows string) {
		require.NoError(t, s.pool.QueryRow(t.Context(),
			`SELECT coalesce(string_agg(recipient || ' ' || (enrolled_at AT TIME ZONE 'UTC'), ', '), '') FROM synchint.devices`).Scan(&rows))
		return rows
	}

	dry, err := s.try(nil, append(args, "--dry-run")...)
	require.EqualError(t, err, "13 of 14 rows were refused")
	require.Regexp(t, `(?s)tenant +--tenant acme\nrecipient +column User ID\n.*Enrolled +1\n.*line 3, 4, .*12 and 2 more:\n  token does not fit slot ios`, dry)
	require.Empty(t, stored())

	wet, err := s.try(nil, append(args, "--report", report)...)
	require.Error(t, err)
	require.Equal(t, dry, wet)
	require.Equal(t, "ann 2024-02-01 09:00:00", stored())
	refused := string(must(os.ReadFile(report)))
	require.Regexp(t, `^line,cause\n(\d+,"?token does not fit.*\n){12}15,"platform must be ios.*\n$`, refused)
	require.NotContains(t, refused, token)

	var again importer.Report
	asJSON, _ := s.try(nil, append(args, "--json")...)
	require.NoError(t, json.Unmarshal([]byte(asJSON), &again))
	require.Equal(t, []int{0, 1, 13}, []int{again.Enrolled, again.Unchanged, again.Refused})

	_, err = s.try(nil, append(args, "--report", file)...)
	require.ErrorContains(t, err, "--report names the file to import")
	require.Contains(t, string(must(os.ReadFile(file))), token)
	s.ok("devices", "import", s.save("good.jsonl", []byte(`{"tenant":"acme","user":"dan","device":"d","slot":"ios","token":"`+token+`"}`)))
}

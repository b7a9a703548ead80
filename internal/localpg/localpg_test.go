package localpg

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

const asParent = "LOCALPG_TEST_PARENT"

// TestMain doubles as the process that TestAKilledParentLeavesNothing kills.
func TestMain(m *testing.M) {
	if os.Getenv(asParent) == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), Options{Private: true, TCP: true})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.cluster.folder, s.admin.String())
	_, _ = io.ReadAll(os.Stdin)
	_ = s.Stop()
}

func start(t *testing.T, options Options) (*Server, string) {
	t.Helper()
	s, err := Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	database, err := s.NewDatabase(t.Context())
	require.NoError(t, err)
	return s, database
}

func connect(t *testing.T, database string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func ask(t *testing.T, database, query string) (answer string) {
	t.Helper()
	require.NoError(t, connect(t, database).QueryRow(t.Context(), query).Scan(&answer))
	return answer
}

func TestDefaultsAndStop(t *testing.T) {
	t.Setenv("PGPORT", "1") // the caller's own server is none of our business
	s, database := start(t, Options{Private: true})
	for setting, want := range map[string]string{"fsync": "off", "max_connections": "300", "listen_addresses": "", "server_encoding": "UTF8"} {
		require.Equal(t, want, ask(t, database, "SHOW "+setting))
	}
	require.NoError(t, s.Stop())
	require.NoDirExists(t, s.cluster.folder)
	require.ErrorContains(t, s.Restart(t.Context()), "stopped")
}

func TestTCPNeedsThePasswordAndCommitsOutliveACrash(t *testing.T) {
	s, database := start(t, Options{Private: true, TCP: true, Durable: true, Settings: map[string]string{"max_connections": "42"}})
	require.Equal(t, "on 42 127.0.0.1", ask(t, database,
		"SELECT concat_ws(' ', current_setting('fsync'), current_setting('max_connections'), inet_server_addr())"))
	stranger := s.admin
	stranger.User = url.UserPassword("postgres", "wrong")
	require.ErrorContains(t, execute(t.Context(), stranger, "SELECT"), "28P01")

	conn := connect(t, database)
	_, err := conn.Exec(t.Context(), "CREATE TABLE kept AS SELECT 1; CREATE UNLOGGED TABLE lost AS SELECT 1")
	require.NoError(t, err)
	require.NoError(t, s.Crash())
	require.Error(t, conn.Ping(t.Context()))
	require.NoError(t, s.Restart(t.Context()))
	// Only crash recovery empties an unlogged table.
	require.Equal(t, "1 0", ask(t, database, "SELECT (SELECT count(*) FROM kept) || ' ' || (SELECT count(*) FROM lost)"))
}

func TestTheEnvironmentsServerIsLeftAsItWasFound(t *testing.T) {
	_, theirs := start(t, Options{Private: true})
	const databases = "SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_database"
	before, name := ask(t, theirs, databases), ask(t, theirs, "SELECT current_database()")
	t.Setenv(EnvURL, theirs+"&dbname="+name+"&application_name=a%20b")

	s, scratch := start(t, Options{})
	require.Contains(t, ask(t, theirs, databases), ask(t, scratch, "SELECT current_database()"))
	require.NotEqual(t, name, ask(t, scratch, "SELECT current_database()"))
	require.Equal(t, "a b", ask(t, scratch, "SHOW application_name"))
	require.ErrorContains(t, s.DropDatabase(t.Context(), theirs), "NewDatabase")
	require.ErrorIs(t, s.Crash(), ErrExternal)
	require.NoError(t, s.Stop())
	require.Equal(t, before, ask(t, theirs, databases))
}

func TestAKilledParentLeavesNothing(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env, parent.Stderr = append(os.Environ(), asParent+"=1"), os.Stderr
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	out, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	folder, database, _ := strings.Cut(strings.TrimSpace(line), " ")
	conn := connect(t, database)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool {
		_, err := os.Stat(folder)
		return os.IsNotExist(err)
	}, 30*time.Second, 10*time.Millisecond)
	require.Error(t, conn.Ping(t.Context()))
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	_, err := Start(t.Context(), Options{Private: true, Settings: map[string]string{"no_such_setting": "1"}})
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)

	t.Setenv(EnvURL, "host=db password=hunter2")
	_, err = Start(t.Context(), Options{})
	require.ErrorContains(t, err, EnvURL+" must look like")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestBinariesAreFoundOffThePathOrTheErrorSaysHowToInstallThem(t *testing.T) {
	root, usual := t.TempDir(), installFolders
	t.Cleanup(func() { installFolders = usual })
	installFolders = []string{filepath.Join(root, "*")}
	t.Setenv("PATH", root)
	_, err := Start(t.Context(), Options{Private: true})
	require.ErrorContains(t, err, "apt-get install postgresql")
	require.ErrorContains(t, err, "brew install postgresql")

	for _, program := range []string{"15/initdb", "15/postgres", "16/initdb", "16/postgres", "17/initdb"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(program)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, program), nil, 0o700))
	}
	folder, err := findBinaries()
	require.NoError(t, err)
	require.Equal(t, filepath.Join(root, "16"), folder)
}

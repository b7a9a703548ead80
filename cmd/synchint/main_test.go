package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestCommandsAskForMigrateUntilItHasRun(t *testing.T) {
	t.Parallel()
	s := siteOn(t, pgtest.URL(t))
	requireRefusals := func() {
		for _, command := range []string{"migrate --check", "serve", "status", "explain acme ann", "recover", "keys reseal"} {
			_, err := s.try(nil, strings.Fields(command)...)
			require.ErrorIs(t, err, synchint.ErrSchema, command)
			require.ErrorContains(t, err, "synchint migrate", command)
		}
	}
	requireRefusals()
	_, err := s.try(settings{"keyset_file": "", "nats": "", "authority": "", "slots": ""}, "migrate")
	require.NoError(t, err, "migrate needs only database_url")
	require.Contains(t, s.ok("migrate"), "up to date")
	require.Contains(t, s.ok("migrate", "--check"), "up to date")

	s.exec(`DELETE FROM synchint.migrations WHERE version = (SELECT max(version) FROM synchint.migrations)`)
	requireRefusals()
}

func TestServeAndDoctorRefuseTheSameMistakes(t *testing.T) {
	s := newSite(t)
	s.save("garbage", []byte(password))
	s.save("empty", nil)
	seed, _ := keygen(t, "--issuer")
	s.hide(seed)
	pasted := fmt.Sprintf("%q", s.apns.KeyPEM)
	external := startNATS(t, fmt.Sprintf(`listen: "127.0.0.1:-1", jetstream {store_dir: %q}`, t.TempDir())).ClientURL()
	nats := func(more string) string { return fmt.Sprintf("{url: %q, %s}", external, more) }
	slot := func(credential string) settings { return settings{"slots": "{ios: " + s.apnsSlot(credential) + "}"} }
	http := func(keys string) settings { return settings{"http": `{listen: "127.0.0.1:0", api_keys: ` + keys + "}"} }
	edge := func(more string) settings { return settings{"edge": `{listen: "127.0.0.1:0", ` + more + "}"} }
	responder := func(seedFile string) settings {
		return settings{"nats": nats(""), "edge": `{url: "ws://127.0.0.1:1", auth_user: a, auth_password: b, issuer_seed_file: ` + seedFile + "}"}
	}

	for want, mistake := range map[string]settings{
		`line \d+: retension is an unknown key; .*retention`:  {"retension": "1h"},
		`database_url is required, such as`:                   {"database_url": ""},
		`database_url cannot be parsed; write`:                {"database_url": "postgres://app:" + password + "%@127.0.0.1:x/app"},
		`keyset_file is required; .*synchint keygen`:          {"keyset_file": ""},
		`keyset_file: .*absent.*check the path`:               {"keyset_file": "absent"},
		`keyset_file.*garbage.*keygen`:                        {"keyset_file": "garbage"},
		`keyset_file: .*is empty`:                             {"keyset_file": "empty"},
		`authority must say .*allow_all: true`:                {"authority": ""},
		`authority must say .*exactly one`:                    {"authority": "{allow_all: true, sql: app.may_sync}"},
		`authority url must be .*http`:                        {"authority": "{url: " + password + "}"},
		`nats needs exactly one .*data_dir`:                   {"nats": ""},
		`nats needs exactly one of .url`:                      {"nats": nats("data_dir: nats")},
		`nats.listen is for the embedded server; remove`:      {"nats": nats(`listen: "127.0.0.1:0"`)},
		`nats.user and nats.password go together`:             {"nats": nats("password: " + password)},
		`nats.url cannot be parsed; write`:                    {"nats": `{url: "nats://app:` + password + `%@127.0.0.1:x"}`},
		`nats.ca_file: .*no PEM certificate`:                  {"nats": nats("ca_file: garbage")},
		`nats.key_file must be the name of a file`:            {"nats": nats("cert_file: apns.ca, key_file: " + pasted)},
		`replicas are for an external server; remove`:         {"nats": "{data_dir: nats, replicas: 3}"},
		`namespace.*letters`:                                  {"nats": "{data_dir: nats, namespace: a.b}"},
		`nats.listen must be host:port`:                       {"nats": "{data_dir: nats, listen: 4222}"},
		`edge.listen, .* are for the embedded server`:         {"nats": nats(""), "edge": `{listen: "127.0.0.1:0"}`},
		`edge.url is required with nats.url`:                  {"nats": nats(""), "edge": "{token_ttl: 1m}"},
		`auth_password are for an external server; remove`:    edge("auth_password: " + password),
		`edge.allowed_origins: .*must look like`:              edge("allowed_origins: [app.example.com]"),
		`edge.key_file must be the name of a file`:            edge("cert_file: apns.ca, key_file: " + pasted),
		`edge.issuer_seed_file must be the name of a file`:    responder(strings.TrimSpace(seed)),
		`edge.issuer_seed_file must hold .*keygen --issuer`:   responder("garbage"),
		`http.listen: .*write host:port`:                      {"http": "{listen: localhost}"},
		`api_keys\[0\]: key must be .*openssl rand`:           http(`[{key: ""}]`),
		`api_keys\[0\].tenants is empty; name`:                http("[{key: " + password + ", tenants: []}]"),
		`api_keys\[1\] has the same key`:                      http("[{key: " + password + "}, {key: " + password + "}]"),
		`api_keys\[0\].key must have at least 16 characters`:  {"http": `{listen: ":0", api_keys: [{key: short}]}`},
		`max_tries.* 100`:                                     {"delivery": "{max_tries: 101}"},
		`retention must be at least 1s`:                       {"retention": "1ms"},
		`log.level must be debug`:                             {"log": "{level: loud}"},
		`slots.i os: .*letters`:                               {"slots": "{i os: " + s.apnsSlot("key_file: apns.p8") + "}"},
		`slots.ios: key_file: .*absent.*check the path`:       slot("key_file: absent"),
		`slots.ios: key_file: .*is a directory`:               slot("key_file: ."),
		`slots.ios: .*\.p8`:                                   slot("key_file: garbage"),
		`slots.ios.key_file must be the name of a file`:       slot("key_file: " + pasted),
		`slots.ios: .*certificate must be .*password`:         slot("cert_file: garbage, cert_password: " + password),
		`slots.ios: access_token is a key of provider expo, `: slot("key_file: apns.p8, access_token: " + password),
	} {
		_, err := s.try(mistake, "serve")
		assert.Regexp(t, want, fmt.Sprint(err), "serve")
		report, err := s.try(mistake, "doctor")
		assert.Error(t, err, "doctor passes %s", mistake)
		assert.Regexp(t, want, fmt.Sprint(report, err), "doctor")
	}
}

func TestMistakesOnTheCommandLineNameTheFix(t *testing.T) {
	s := newSite(t)
	for command, want := range map[string]string{
		"serv":                           `did you mean "serve"`,
		"serve --stages relay,dispach":   `--stages: unknown stage "dispach"; the stages are relay, `,
		"serve --config absent.yaml":     "--config: open absent.yaml",
		"doctor --send acme":             "synchint doctor --send TENANT RECIPIENT DEVICE",
		"keys promote absent":            "absent",
		"keys promote":                   "synchint keys add",
		"completion tcsh":                `"bash","zsh","fish"`,
		"reconcile acme 7 --try 1":       "<attempt>",
		"health --url 127.0.0.1/readyz%": "--url",
	} {
		_, err := s.try(nil, strings.Fields(command)...)
		assert.ErrorContains(t, err, want, command)
	}

	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for key, mistake := range map[string]settings{
		"http.listen": {"http": fmt.Sprintf("{listen: %q}", taken.Addr())},
		"edge.listen": {"edge": fmt.Sprintf("{listen: %q}", taken.Addr())},
	} {
		_, err := s.try(mistake, "serve")
		assert.ErrorContains(t, err, "address already in use")
		assert.ErrorContains(t, err, key)
	}
}

func TestHelpAndVersionNeedNoConfiguration(t *testing.T) {
	for command, want := range map[string]string{
		"":                 `(?s)^Usage: synchint .*serve`,
		"serve --help":     `(?s)^Usage: synchint serve.*sweeper`,
		"help keys add":    `^Usage: synchint keys add`,
		"--version":        `^synchint \S+ go1`,
		"reconcile --help": `^Usage: synchint reconcile`,
		"version":          `^synchint \S+ go1\.\S+ \w+/\w+\n$`,
	} {
		var out strings.Builder
		require.NoError(t, run(t.Context(), strings.Fields(command), &out, &out))
		require.Regexp(t, want, out.String())
	}
}

// The test binary stands in for synchint when it is called by that name.
func init() {
	if filepath.Base(os.Args[0]) == "synchint" {
		main()
		os.Exit(0)
	}
}

func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	require.NoError(t, os.Symlink(must(os.Executable()), filepath.Join(bin, "synchint")))
	bash := exec.CommandContext(t.Context(), "bash", "-uc", `
		source <(synchint completion bash)
		completer=$(complete -p synchint | sed -E 's/.*-F ([^ ]+).*/\1/')
		offer() { COMP_WORDS=(synchint "$@") COMP_CWORD=$#; $completer; echo "${COMPREPLY[*]-}"; }
		offer rec; offer -c x.yaml keys re; offer serve --st; offer serve --config ""`)
	bash.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	output, err := bash.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Equal(t, "reconcile recover\nreseal remove\n--stages\n\n", string(output))
}

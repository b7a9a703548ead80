// Package config turns the YAML file into built values. It is the only code that names concrete
// providers and the embedded NATS server.
//
// Load checks only the file's form. Each builder checks its own part, so a command needs no more
// of the file than it uses.
package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// maxFileBytes bounds the configuration and each file that it names.
const maxFileBytes = 1 << 20

// File is the configuration file. docs/configuration.md describes each key.
type File struct {
	DatabaseURL string          `yaml:"database_url"`
	KeysetFile  Path            `yaml:"keyset_file"`
	NATS        NATS            `yaml:"nats"`
	Edge        *Edge           `yaml:"edge"`
	HTTP        HTTP            `yaml:"http"`
	Authority   Authority       `yaml:"authority"`
	Delivery    Delivery        `yaml:"delivery"`
	Retention   time.Duration   `yaml:"retention"`
	Slots       map[string]Slot `yaml:"slots"`
	Log         Log             `yaml:"log"`
}

// Path is a file's name. A relative one starts at the configuration file's folder.
type Path string

// NATS is an external server by URL, or an embedded one.
type NATS struct {
	URL             string `yaml:"url"`
	DataDir         Path   `yaml:"data_dir"`
	Listen          string `yaml:"listen"`
	Namespace       string `yaml:"namespace"`
	User            string `yaml:"user"`
	Password        string `yaml:"password"`
	CredentialsFile Path   `yaml:"credentials_file"`
	CAFile          Path   `yaml:"ca_file"`
	CertFile        Path   `yaml:"cert_file"`
	KeyFile         Path   `yaml:"key_file"`
	Replicas        int    `yaml:"replicas"`
	MaxBytes        int64  `yaml:"max_bytes"`
}

// Edge is how connected clients reach NATS.
type Edge struct {
	URL      string        `yaml:"url"`
	TokenTTL time.Duration `yaml:"token_ttl"`

	Listen         string   `yaml:"listen"`
	AllowedOrigins []string `yaml:"allowed_origins"`
	CertFile       Path     `yaml:"cert_file"`
	KeyFile        Path     `yaml:"key_file"`

	IssuerSeedFile Path   `yaml:"issuer_seed_file"`
	Account        string `yaml:"account"`
	AuthUser       string `yaml:"auth_user"`
	AuthPassword   string `yaml:"auth_password"`
}

// HTTP is the listener of the API, the console, health and metrics.
type HTTP struct {
	Listen  string   `yaml:"listen"`
	APIKeys []APIKey `yaml:"api_keys"`
}

// APIKey is a bearer key, for all tenants unless it names some.
type APIKey struct {
	Key     string   `yaml:"key"`
	Name    string   `yaml:"name"`
	Tenants []string `yaml:"tenants"`
}

// Authority is exactly one of SQL, URL and AllowAll.
type Authority struct {
	SQL      string `yaml:"sql"`
	URL      string `yaml:"url"`
	Token    string `yaml:"token"`
	AllowAll bool   `yaml:"allow_all"`
}

// Delivery converts to pipeline.Delivery.
type Delivery struct {
	MaxTries    int           `yaml:"max_tries"`
	Freshness   time.Duration `yaml:"freshness"`
	SendTimeout time.Duration `yaml:"send_timeout"`
}

// Slot holds the keys of every provider. The "for" tag says whose a key is.
type Slot struct {
	Provider     string        `yaml:"provider"`
	Endpoint     string        `yaml:"endpoint"`
	CAFile       Path          `yaml:"ca_file"`
	Concurrency  int           `yaml:"concurrency"`
	TTL          time.Duration `yaml:"ttl"`
	Pace         Pace          `yaml:"pace"`
	SharedTokens bool          `yaml:"shared_tokens"`

	Topic        string `yaml:"topic" for:"apns"`
	Environment  string `yaml:"environment" for:"apns"`
	KeyFile      Path   `yaml:"key_file" for:"apns"`
	KeyID        string `yaml:"key_id" for:"apns"`
	TeamID       string `yaml:"team_id" for:"apns"`
	CertFile     Path   `yaml:"cert_file" for:"apns"`
	CertPassword string `yaml:"cert_password" for:"apns"`

	CredentialsFile    Path   `yaml:"credentials_file" for:"fcm"`
	DefaultCredentials bool   `yaml:"default_credentials" for:"fcm"`
	ProjectID          string `yaml:"project_id" for:"fcm"`

	AccessToken  string        `yaml:"access_token" for:"expo"`
	ReceiptDelay time.Duration `yaml:"receipt_delay" for:"expo"`

	VAPIDKeyFile Path     `yaml:"vapid_key_file" for:"webpush"`
	Subject      string   `yaml:"subject" for:"webpush"`
	AllowedHosts []string `yaml:"allowed_hosts" for:"webpush"`
}

// Pace converts to pipeline.Pace.
type Pace struct {
	Window *time.Duration `yaml:"window"`
	MinGap *time.Duration `yaml:"min_gap"`
	Burst  *int           `yaml:"burst"`
	Refill *time.Duration `yaml:"refill"`
}

// Log is how the binary writes to standard error.
type Log struct {
	Level  string `yaml:"level"`
	Format string `yaml:"format"`
}

// Load reads a configuration file, expanding ${VAR} from the environment.
func Load(path string) (*File, error) {
	data, err := Path(path).read("--config")
	if err != nil {
		return nil, err
	}
	file, err := parse(data, filepath.Dir(path), os.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// read returns nil for an empty path.
func (p Path) read(field string) ([]byte, error) {
	if p == "" {
		return nil, nil
	}
	file, err := os.Open(string(p))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check the path and its permissions", field, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", field, err)
	case len(data) == 0 || len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s: %s is empty or larger than %d bytes", field, p, maxFileBytes)
	}
	return data, nil
}

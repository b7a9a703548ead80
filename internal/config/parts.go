package config

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/authority"
)

// BuildAuthority has no default, because allowing everything would wake people who have lost access.
func (f *File) BuildAuthority(pool *pgxpool.Pool) (authority.Authority, error) {
	switch a := f.Authority; a {
	case Authority{}:
	case Authority{SQL: a.SQL}:
		return authority.SQL(pool, a.SQL)
	case Authority{URL: a.URL, Token: a.Token}:
		return authority.HTTP(a.URL, a.Token)
	case Authority{AllowAll: true}:
		return authority.AllowAll(), nil
	}
	return nil, errors.New("authority must say who may still be told of a topic. Write exactly one of " +
		"`authority: {sql: app.may_sync}`, `authority: {url: https://..., token: ...}` or `authority: {allow_all: true}`")
}

// Logger writes structured logs to w.
func (f *File) Logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(f.Log.Level, "info"))) != nil {
		return nil, errors.New("log.level must be debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(f.Log.Format) {
	case "", "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	default:
		return nil, errors.New("log.format must be text or json")
	}
}

package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

var (
	// edgeNoise matches what any stranger on the edge can cause, and so could flood a log with, and
	// the server's warnings of things that are meant.
	edgeNoise = regexp.MustCompile(`(?i) - wid:\d|websocket handshake|TLS handshake error|auth callout service returned` +
		`|websocket not configured with TLS|plaintext passwords`)
	// quotedInput matches where the server quotes a client's bytes, which may hold a credential.
	quotedInput = regexp.MustCompile(`(?s)(proto=|snip:).*`)
)

// logger adapts slog to the server. Notices are its start-up banner and the like.
type logger struct {
	*slog.Logger
	fatal chan error
}

func newLogger(to *slog.Logger) logger {
	return logger{to.With("component", "nats-server"), make(chan error, 1)}
}

func (l logger) Tracef(string, ...any)           {}
func (l logger) Debugf(string, ...any)           {}
func (l logger) Noticef(format string, v ...any) { l.write(slog.LevelDebug, format, v) }
func (l logger) Warnf(format string, v ...any)   { l.write(slog.LevelWarn, format, v) }
func (l logger) Errorf(format string, v ...any)  { l.write(slog.LevelError, format, v) }

// Fatalf is called only while the server starts. The first call is the cause.
func (l logger) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- errors.New(strings.TrimSpace(fmt.Sprintf(format, v...))):
	default:
	}
}

func (l logger) failure() error {
	select {
	case err := <-l.fatal:
		return err
	default:
		return nil
	}
}

func (l logger) write(level slog.Level, format string, v []any) {
	message := fmt.Sprintf(format, v...)
	if edgeNoise.MatchString(message) {
		level = slog.LevelDebug
	}
	l.Log(context.Background(), level, quotedInput.ReplaceAllString(message, "$1 [redacted]"))
}

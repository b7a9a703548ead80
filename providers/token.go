package providers

import (
	"fmt"
	"io"
)

const redacted = "[redacted]"

// Token is a device's push token. It prints, logs and marshals as "[redacted]".
type Token struct {
	// A pointer, because fmt prints the unexported fields of an enclosing struct without calling Format.
	secret *string
}

// NewToken wraps a token's text.
func NewToken(secret string) Token { return Token{&secret} }

// Reveal returns the token's text, for sealing it or sending to it.
func (t Token) Reveal() string {
	if t.secret == nil {
		return ""
	}
	return *t.secret
}

// Format implements fmt.Formatter.
func (Token) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText implements encoding.TextMarshaler, which covers JSON and slog.
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }

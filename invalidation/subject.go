// Package invalidation defines the subjects and the payload that connected clients receive.
package invalidation

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// DefaultNamespace starts every subject unless a deployment names another.
	DefaultNamespace = "synchint"
	// MaxIDBytes bounds a tenant, recipient, device or topic. Escaped, three of them still fit
	// the 4096-byte control line of NATS.
	MaxIDBytes = 256
)

// CheckID refuses an id that cannot be stored or routed. The error names the field.
func CheckID(field, id string) error {
	switch {
	case id == "" || len(id) > MaxIDBytes:
		return fmt.Errorf("%s must be 1 to %d bytes, got %d", field, MaxIDBytes, len(id))
	case !utf8.ValidString(id) || strings.ContainsRune(id, 0):
		return fmt.Errorf("%s must be UTF-8 text without NUL bytes; encode a binary id as hex", field)
	}
	return nil
}

// Escape writes an id as one subject token: every byte outside A-Z a-z 0-9 _ - becomes %XX.
func Escape(id string) string {
	const hex = "0123456789ABCDEF"
	escaped := make([]byte, 0, 64)
	for i := range len(id) {
		switch b := id[i]; {
		case 'a' <= b && b <= 'z', 'A' <= b && b <= 'Z', '0' <= b && b <= '9', b == '_', b == '-':
			escaped = append(escaped, b)
		default:
			escaped = append(escaped, '%', hex[b>>4], hex[b&0xF])
		}
	}
	return string(escaped)
}

// Prefix returns the start of all of a recipient's subjects, without a trailing dot.
func Prefix(namespace, tenant, recipient string) string {
	return namespace + ".inv." + Escape(tenant) + "." + Escape(recipient)
}

// Subject returns the core NATS subject on which a recipient hears of a topic.
func Subject(namespace, tenant, recipient, topic string) string {
	return Prefix(namespace, tenant, recipient) + "." + Escape(topic)
}

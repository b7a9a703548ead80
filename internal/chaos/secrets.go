//go:build linux

package main

import (
	"regexp"
	"sync"
)

const pieceBytes = 16

// randomRun matches the parts of a token, key or password that are not its framing.
var randomRun = regexp.MustCompile(`[\w+/-]{20,}`)

// secrets finds any of many thousand secrets in one pass, by a piece of each. It is safe for concurrent use.
type secrets struct {
	mu     sync.Mutex
	pieces map[[pieceBytes]byte]bool
}

func newSecrets() *secrets { return &secrets{pieces: map[[pieceBytes]byte]bool{}} }

func (s *secrets) add(texts ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range texts {
		for _, run := range randomRun.FindAll([]byte(text), -1) {
			s.pieces[[pieceBytes]byte(run[len(run)-pieceBytes:])] = true
		}
	}
}

func (s *secrets) foundIn(text []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(text) >= pieceBytes; text = text[1:] {
		if s.pieces[[pieceBytes]byte(text)] {
			return true
		}
	}
	return false
}

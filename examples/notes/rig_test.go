//go:build browser

package main

import (
	"context"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/invalidation/edgeauth"
)

// start serves the app until the test ends. Bob's WebSocket goes through the cable.
func start(t *testing.T) (url string, bobs *cable) {
	ctx, stop := context.WithCancel(context.Background())
	ready, done := make(chan *app), make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, inSandbox(ctx, func(ctx context.Context, a *app) error {
			ready <- a
			<-ctx.Done()
			return nil
		}))
	}()
	t.Cleanup(func() {
		stop()
		<-done
	})
	var a *app
	select {
	case a = <-ready:
	case <-done:
		t.FailNow()
	}

	direct := a.grant
	edge, err := direct(ctx, "bob")
	require.NoError(t, err)
	bobs = newCable(t, strings.TrimPrefix(edge.URL, "ws://"))
	a.grant = func(ctx context.Context, recipient string) (edgeauth.Grant, error) {
		grant, err := direct(ctx, recipient)
		if recipient == "bob" {
			grant.URL = "ws://" + bobs.address
		}
		return grant, err
	}
	server := httptest.NewServer(a.routes())
	t.Cleanup(server.Close)
	return server.URL, bobs
}

// cable is a TCP proxy that can be cut, which closes its connections and any new ones.
type cable struct {
	address string

	mu     sync.Mutex
	intact context.Context
	cut    context.CancelFunc
}

func newCable(t *testing.T, target string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	c := &cable{address: listener.Addr().String()}
	c.mend(t)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			c.mu.Lock()
			go carry(c.intact, near, target)
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *cable) mend(t *testing.T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intact, c.cut = context.WithCancel(context.Background())
	t.Cleanup(c.cut)
}

func carry(ctx context.Context, near net.Conn, target string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	ctx, end := context.WithCancel(ctx)
	defer end()
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		end()
	}
	go pump(near, far)
	go pump(far, near)
	<-ctx.Done()
}

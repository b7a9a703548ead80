//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// proxy forwards loopback TCP connections, and lets a fault interfere with them.
type proxy struct {
	listener net.Listener
	target   string
	tamper   atomic.Pointer[tamper]
}

// tamper sees each chunk before it is forwarded, and may block. Returning false drops the chunk
// and cuts the connection.
type tamper func(client net.Conn, chunk []byte, toServer bool) (forward bool)

// newProxy serves until ctx ends.
func newProxy(ctx context.Context, ip, target string) (*proxy, error) {
	listener, err := net.Listen("tcp", ip+":0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	p := &proxy{listener: listener, target: target}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

func (p *proxy) address() string { return p.listener.Addr().String() }

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", p.target, 5*time.Second)
	if err != nil {
		return
	}
	var directions sync.WaitGroup
	for toServer, ends := range map[bool][2]net.Conn{true: {client, server}, false: {server, client}} {
		directions.Go(func() {
			defer client.Close()
			defer server.Close()
			p.forward(ends[0], ends[1], client, toServer)
		})
	}
	directions.Wait()
}

func (p *proxy) forward(from io.Reader, to io.Writer, client net.Conn, toServer bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if tamper := p.tamper.Load(); err != nil || tamper != nil && !(*tamper)(client, buffer[:n], toServer) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// blackHole passes nothing and says nothing until healed is closed, and then cuts what it held up.
func blackHole(healed <-chan struct{}) tamper {
	return func(net.Conn, []byte, bool) bool {
		<-healed
		return false
	}
}

// commitTag is PostgreSQL's CommandComplete message for COMMIT.
var commitTag = []byte("C\x00\x00\x00\x0bCOMMIT\x00")

// cutCommits leaves a client unsure of its transaction in each of three ways. synchint sends a whole
// transaction in one write, so a cut request is a cut COMMIT.
func cutCommits(cuts *atomic.Int64) tamper {
	var requests, commits atomic.Int64
	return func(client net.Conn, chunk []byte, toServer bool) bool {
		if !toServer {
			lost := bytes.Contains(chunk, commitTag) && commits.Add(1)%4 == 0
			if lost { // it committed, and the answer is lost
				cuts.Add(1)
			}
			return !lost
		}
		switch requests.Add(1) % 40 {
		case 0: // it never arrives
			return false
		case 20: // it arrives after the client has given up
			client.Close()
			time.Sleep(100 * time.Millisecond)
		}
		return true
	}
}

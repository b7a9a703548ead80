package fake

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strconv"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	receiveWindow = 1 << 28
	maxFrameBytes = 16 << 10
)

// http2Conn serves HTTP/2 frame by frame, because net/http's server can neither act out the faults
// nor change its stream limit, and costs a benchmark more than the client does. Answers are small,
// so it does not track the client's flow-control windows.
type http2Conn struct {
	server *Server
	conn   *tls.Conn
	filled chan struct{}

	mu sync.Mutex
	// framer writes to out, which cannot fail.
	framer  *http2.Framer
	out     bytes.Buffer
	encoder *hpack.Encoder
	block   bytes.Buffer
	limit   int
	open    map[uint32]*request
	// processed is the highest stream handled. Once goingAway, none above it will be.
	processed uint32
	goingAway bool
	closing   bool
}

func (s *Server) serveHTTP2(conn *tls.Conn, ended <-chan struct{}) {
	reader := bufio.NewReaderSize(conn, 32<<10)
	c := &http2Conn{server: s, conn: conn, filled: make(chan struct{}, 1), limit: s.options.MaxStreams, open: map[uint32]*request{}}
	c.framer, c.encoder = http2.NewFramer(&c.out, reader), hpack.NewEncoder(&c.block)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.framer.SetReuseFrames()
	if s.options.ColdStart {
		c.limit = 1
	}
	s.running.Go(func() { c.flush(ended) })
	c.locked(func() {
		_ = c.framer.WriteSettings(c.limitSetting(), http2.Setting{ID: http2.SettingInitialWindowSize, Val: maxRequestBytes})
		_ = c.framer.WriteWindowUpdate(0, receiveWindow)
	})
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(reader, preface); err != nil || string(preface) != http2.ClientPreface {
		return
	}
	for isCertified, received := certified(conn), uint32(0); ; {
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return
		}
		if received += frame.Header().Length; received > receiveWindow/2 {
			c.locked(func() { _ = c.framer.WriteWindowUpdate(0, received) })
			received = 0
		}
		var whole *request
		c.locked(func() { whole = c.receive(frame) })
		if whole == nil {
			continue
		}
		whole.certified = isCertified
		w := stream{c, frame.Header().StreamID}
		if s.options.Lean && s.options.Latency == 0 && s.unattended() {
			s.handle(whole, w, s.closed)
		} else {
			s.running.Go(func() { s.handle(whole, w, ended) })
		}
	}
}

func (c *http2Conn) limitSetting() http2.Setting {
	return http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: uint32(c.limit)}
}

// receive returns the request that the frame completes, if any.
func (c *http2Conn) receive(frame http2.Frame) *request {
	id, ended := frame.Header().StreamID, false
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		if len(c.open) >= c.limit {
			_ = c.framer.WriteRSTStream(id, http2.ErrCodeRefusedStream)
			return nil
		}
		c.open[id] = &request{method: f.PseudoValue("method"), path: f.PseudoValue("path"), fields: f.RegularFields(), http2: true}
		ended = f.StreamEnded()
	case *http2.DataFrame:
		if r := c.open[id]; r != nil && len(r.body) < maxRequestBytes {
			r.body, ended = append(r.body, f.Data()...), f.StreamEnded()
		}
	case *http2.RSTStreamFrame:
		delete(c.open, id)
	case *http2.SettingsFrame:
		if !f.IsAck() {
			_ = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	}
	if !ended || c.goingAway && id > c.processed {
		return nil
	}
	c.processed = max(c.processed, id)
	return c.open[id]
}

// locked runs change, and sends whatever it wrote.
func (c *http2Conn) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change(); c.out.Len() > 0 {
		select {
		case c.filled <- struct{}{}:
		default:
		}
	}
}

func (c *http2Conn) flush(ended <-chan struct{}) {
	var batch []byte
	for await(c.filled, ended) {
		c.mu.Lock()
		batch = append(batch[:0], c.out.Bytes()...)
		c.out.Reset()
		closing := c.closing
		c.mu.Unlock()
		if _, err := c.conn.Write(batch); err != nil || closing {
			_ = c.conn.Close()
			return
		}
	}
}

// stream is the responder of one HTTP/2 request.
type stream struct {
	*http2Conn
	id uint32
}

func (w stream) respond(r response) {
	w.locked(func() {
		if w.limit < w.server.options.MaxStreams && r.status/100 == 2 {
			w.limit = w.server.options.MaxStreams
			_ = w.framer.WriteSettings(w.limitSetting())
		}
		w.write(r, true)
	})
}

func (w stream) write(r response, whole bool) {
	if w.open[w.id] == nil {
		return // the client has given up
	}
	delete(w.open, w.id)
	w.block.Reset()
	_ = w.encoder.WriteField(field{Name: ":status", Value: strconv.Itoa(r.status)})
	for _, f := range r.header {
		_ = w.encoder.WriteField(f)
	}
	_ = w.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: w.id, BlockFragment: w.block.Bytes(), EndHeaders: true, EndStream: r.body == ""})
	for rest := []byte(r.body); len(rest) > 0; {
		size := min(len(rest), maxFrameBytes)
		_ = w.framer.WriteData(w.id, whole && size == len(rest), rest[:size])
		rest = rest[size:]
	}
}

func (w stream) fail(reply Reply) {
	w.locked(func() {
		switch reply.kind {
		case resetConnection:
			resetTCP(w.conn)
		case cutOff:
			w.write(response{status: http.StatusOK, body: cutOffBody}, false)
			_ = w.framer.WriteRSTStream(w.id, http2.ErrCodeInternal)
		case resetStream:
			_ = w.framer.WriteRSTStream(w.id, reply.reset)
		case goAwayBefore:
			if w.processed == w.id {
				w.processed = max(w.id, 2) - 2
			} else {
				_ = w.framer.WriteRSTStream(w.id, http2.ErrCodeRefusedStream)
			}
			w.goAway()
		case goAwayAfter:
			w.goAway()
			w.closing = true
		}
		delete(w.open, w.id)
	})
}

func (c *http2Conn) goAway() {
	c.goingAway = true
	_ = c.framer.WriteGoAway(c.processed, http2.ErrCodeNo, []byte(`{"reason":"Shutdown"}`))
}

package admission

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const (
	frameBytes  = 16 << 10
	windowBytes = 8 * frameBytes
)

// upload is a client that sends one window, and a server that reads all that it may.
type upload struct {
	net.Conn
	conn *Conn
	read atomic.Int64
}

func (u *upload) Read(into []byte) (int, error) {
	if u.read.Load() == windowBytes {
		return 0, io.EOF
	}
	u.read.Add(int64(len(into)))
	return len(into), nil
}

func (u *upload) RemoteAddr() net.Addr { return &net.TCPAddr{} }
func (u *upload) Close() error         { return nil }

func (g *Gate) newUpload() *upload {
	u := &upload{}
	u.conn = g.newConn(u, false)
	return u
}

// start returns the bodies of so many requests, whose handlers are not reading.
func (u *upload) start(requests int) (bodies []io.ReadCloser) {
	for range requests {
		empty, _ := io.Pipe()
		bodies = append(bodies, u.conn.Body(empty))
	}
	go func() {
		for frame, err := make([]byte, frameBytes), error(nil); err == nil; {
			_, err = u.conn.Read(frame)
		}
	}()
	synctest.Wait()
	return bodies
}

func TestConnectionsAreNotReadFarAheadOfTheirHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crowd = 500
		g, read := newGate(), int64(0)
		var all []*upload
		next := func() *upload {
			all = append(all, g.newUpload())
			return all[len(all)-1]
		}
		for range crowd {
			u := next()
			u.start(1)
			read += u.read.Load()
		}
		if first := all[0].read.Load(); first != windowBytes || read > maxReadAhead+crowd*frameBytes {
			t.Errorf("%d bytes were read in all, and %d before there was a crowd", read, first)
		}
		for name, goOn := range map[string]func(io.ReadCloser){
			"reads":  func(body io.ReadCloser) { _, _ = body.Read(make([]byte, 1)) },
			"closes": func(body io.ReadCloser) { body.Close() },
		} {
			u := next()
			body := u.start(1)[0]
			before := u.read.Load()
			go goOn(body)
			if synctest.Wait(); before != frameBytes || u.read.Load() != windowBytes {
				t.Errorf("%d bytes were read before a handler %s its body, and %d after", before, name, u.read.Load())
			}
			body.Close()
		}
		late := next()
		_, _ = late.conn.Read(make([]byte, frameBytes))
		if late.start(1); late.read.Load() != frameBytes {
			t.Errorf("%d bytes were read, of which a frame came before the handler began", late.read.Load())
		}
		holder := next()
		holder.conn.Party("").Judge(1, 0)
		if holder.start(2); holder.read.Load() != windowBytes {
			t.Error("a holder's request was left behind another")
		}
		for _, u := range all {
			u.conn.Close()
		}
		if synctest.Wait(); g.readAhead.Load() != 0 {
			t.Errorf("%d bytes are still counted", g.readAhead.Load())
		}
	})
}

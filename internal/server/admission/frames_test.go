package admission

import (
	"net"
	"testing"
	"time"
)

// pings is a client that has always sent another frame.
type pings struct{ net.Conn }

func (pings) Read(into []byte) (int, error) { return len(into), nil }
func (pings) RemoteAddr() net.Addr          { return &net.TCPAddr{} }
func (pings) Close() error                  { return nil }

func TestFramesThatNoHandlerAnswersAreReadInTurns(t *testing.T) {
	const connections, reads, free = 10, 100, freeUnanswered / leastRead
	for name, c := range map[string]struct {
		after func(*Conn)
		turns int
	}{
		"unanswered": {func(*Conn) {}, free + connections*(reads-free)},
		"answered":   {(*Conn).Answered, reads},
		"HTTP/1":     {(*Conn).SpeaksNoHTTP2, reads},
	} {
		withCrowd(t, func(t *testing.T, all *crowd) {
			began := time.Now()
			for range connections {
				all.running.Go(func() {
					conn := all.newConn(pings{}, false)
					defer conn.Close()
					for range reads {
						_, _ = conn.Read(make([]byte, 8))
						time.Sleep(turnTime)
						c.after(conn)
					}
				})
			}
			if all.running.Wait(); time.Since(began) != time.Duration(c.turns)*turnTime || all.frames.free != 1 {
				t.Errorf("%s: it took %v, want %d turns, and %d are free", name, time.Since(began), c.turns, all.frames.free)
			}
		})
	}
}

func TestAFrameThatBlocksLosesItsTurn(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		began := time.Now()
		for range 2 {
			conn := c.newConn(pings{}, false)
			defer conn.Close()
			_, _ = conn.Read(make([]byte, frameBytes))
		}
		if waited := time.Since(began); waited != frameStall {
			t.Errorf("the second connection waited for %v", waited)
		}
	})
}

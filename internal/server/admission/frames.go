package admission

import (
	"context"
	"sync/atomic"
	"time"
)

// HTTP/2 deals with pings, settings and resets itself, so no ticket counts them, and
// under TLS they cannot be told from a request. So a connection that has sent much
// since it was last answered is read in turns.
const (
	// freeUnanswered is what it may send before that.
	freeUnanswered = 4 << 10
	// leastRead is what the shortest read counts as. In clear text, a frame takes two.
	leastRead = 128
	// frameStall is how long a read's turn may last, in case what follows it blocks.
	frameStall = 20 * time.Millisecond
)

type frames struct {
	unanswered atomic.Int64
	// unframed says that the connection speaks HTTP/1 or RESP, where all is part of a request.
	unframed atomic.Bool
	// stalled belongs to the goroutine that reads.
	stalled *time.Timer
}

// Answered notes that a handler has written to the connection.
func (c *Conn) Answered() { c.frames.unanswered.Store(0) }

// SpeaksNoHTTP2 notes that the connection's reads need no turns.
func (c *Conn) SpeaksNoHTTP2() {
	if !c.frames.unframed.Swap(true) {
		c.endTurn()
	}
}

// beginFrames waits, if it must, for a turn at what has just been read. The next read ends it.
func (c *Conn) beginFrames(bytes int) {
	f := &c.frames
	if bytes == 0 || f.unframed.Load() || f.unanswered.Add(int64(max(bytes, leastRead))) <= freeUnanswered {
		return
	}
	lane := Urgent
	if c.isHolder() {
		lane = Holder
	}
	turn, _ := c.Party("").await(context.Background(), frameQueues+int(lane), bytes, 0) // It cannot fail.
	if c.setTurn(turn, false); f.stalled == nil {
		f.stalled = time.AfterFunc(frameStall, c.endTurn)
	} else {
		f.stalled.Reset(frameStall)
	}
}

func (c *Conn) endFrames() {
	if f := &c.frames; f.stalled != nil && f.stalled.Stop() {
		c.endTurn()
	}
}

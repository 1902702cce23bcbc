package peer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

const (
	envelopePath     = "/tenure.peer.v1/envelopes"
	envelopeProtocol = "tenure-envelopes"
	readBufferBytes  = 64 << 10
	// maxInbound is far more than a cluster has members, present and former.
	maxInbound = 256
)

// inbound is the connection on which a peer's envelopes arrive.
type inbound struct {
	since  time.Time
	hangUp context.CancelFunc
}

func (t *Transport) accept(w http.ResponseWriter, r *http.Request) {
	caller := CallerOf(r)
	if caller.From == 0 || r.Header.Get("Upgrade") != envelopeProtocol {
		t.refuse(w, "envelopes need an upgrade to %s, from a node with an id", envelopeProtocol)
		return
	}
	if self := t.config.Identity.Node; caller.To != self {
		t.refuse(w, "node %s has this address now", self)
		return
	}
	if !t.enter() {
		Starting(w, r)
		return
	}
	defer t.workers.Done()
	ctx, hangUp := context.WithCancel(t.ctx)
	defer hangUp()
	from, in := endpoint{caller.From, caller.Addr}, &inbound{since: time.Now(), hangUp: hangUp}
	if !t.admit(from, in) {
		t.refuse(w, "%d nodes are connected, which is the limit", maxInbound)
		return
	}
	defer t.dismiss(from, in)
	conn, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.refuse(w, "envelopes need HTTP/1.1")
		return
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer conn.Close()
	reader.Go(func() {
		defer hangUp()
		t.deliver(from.id, bufio.NewReaderSize(io.MultiReader(io.LimitReader(early, int64(early.Reader.Buffered())), conn), readBufferBytes))
	})
	confirmAndPulse(ctx, conn)
}

// admit makes in the endpoint's one connection.
func (t *Transport) admit(from endpoint, in *inbound) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.inbound[from]; old != nil {
		old.hangUp()
	} else if len(t.inbound) >= maxInbound {
		return false
	}
	t.inbound[from] = in
	if out := t.outbound[endpoint{id: from.id}]; out != nil {
		signal(out.peerUp)
	}
	return true
}

func (t *Transport) dismiss(from endpoint, in *inbound) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inbound[from] == in {
		delete(t.inbound, from)
	}
}

func confirmAndPulse(ctx context.Context, conn net.Conn) {
	ticker := time.NewTicker(pulseEvery)
	defer ticker.Stop()
	for say := "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + envelopeProtocol + "\r\n\r\n"; ; say = "." {
		_ = conn.SetWriteDeadline(time.Now().Add(silenceLimit)) // It fails only where the write will.
		if _, err := io.WriteString(conn, say); err != nil {
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// deliver reads envelopes until the connection fails. A malformed one ends it
// too, since nothing shows where the next would begin.
func (t *Transport) deliver(from registry.NodeID, in *bufio.Reader) {
	for {
		e, err := readEnvelope(in)
		switch {
		case errors.Is(err, errMalformed):
			t.refused.Add(1)
			return
		case err != nil:
			return
		case e.From != from || !t.isForUs(e):
			t.refused.Add(1)
		default:
			t.received.Add(1)
			t.node.Receive(e)
			if e.Knows < t.node.View().Version {
				return // It is told why when it connects again.
			}
		}
	}
}

func (t *Transport) isForUs(e *node.Envelope) bool {
	return e.Cluster == t.config.Identity.Cluster && e.To == t.config.Identity.Node
}

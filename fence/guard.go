package fence

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

var errClosed = errors.New("fence: the guard is closed")

// A Guard fences one resource, for the tokens of one lease name. Calls with the
// same token run side by side; calls with different tokens never overlap. It is
// safe for concurrent use.
type Guard struct {
	save   func(mark int64) error
	unlock func() error

	mu      sync.Mutex
	mark    int64         // Durable, and the token of every call in flight.
	newest  int64         // The greatest token seen; above mark while it waits.
	running int           // Calls in flight.
	changed chan struct{} // Closed and replaced when a waiter should look again.
	closed  bool
}

// New returns a guard whose mark lives in storage of your own, best that of the
// resource itself. mark is the value last saved, or 0. save must not return nil
// until its argument is durable; it is called once for each new token, while
// nothing else runs under the guard. No other guard may serve the resource.
func New(mark int64, save func(mark int64) error) *Guard {
	return &Guard{
		save:    save,
		unlock:  func() error { return nil },
		mark:    mark,
		newest:  mark,
		changed: make(chan struct{}),
	}
}

// Do runs work and returns its error, unless the guard has seen a greater token:
// then it returns [ErrStale]. A new token first waits for the calls in flight,
// or for ctx to end, and is then saved as the mark.
//
// Fence reads as well as writes, and finish them before work returns.
func (g *Guard) Do(ctx context.Context, token int64, work func() error) error {
	if err := g.enter(ctx, token); err != nil {
		return err
	}
	defer g.leave()
	return work()
}

// Close refuses further calls, waits for those in flight, and lets go of the
// file if the guard came from [Open].
func (g *Guard) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.wake()
	for g.running > 0 {
		g.wait(context.Background())
	}
	return g.unlock()
}

func (g *Guard) enter(ctx context.Context, token int64) error {
	if err := checkToken(token); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// The old token is refused from here on, so a busy old holder cannot keep
	// the new one waiting by always having another call in flight.
	if token > g.newest {
		g.newest = token
		g.wake()
	}
	for {
		switch {
		case g.closed:
			return errClosed
		case token < g.newest:
			return fmt.Errorf("%w: %d is older than %d", ErrStale, token, g.newest)
		case ctx.Err() != nil:
			return ctx.Err()
		case token == g.mark:
			g.running++
			return nil
		case g.running > 0:
			g.wait(ctx)
		default:
			// Were work to run first, a crash could keep its writes and lose the
			// mark, and the old holder would be let in on top of them.
			if err := g.save(token); err != nil {
				return fmt.Errorf("fence: saving the mark: %w", err)
			}
			g.mark = token
		}
	}
}

func (g *Guard) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 {
		g.wake()
	}
}

// wait gives up g.mu until the next wake, or until ctx ends.
func (g *Guard) wait(ctx context.Context) {
	changed := g.changed
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (g *Guard) wake() {
	close(g.changed)
	g.changed = make(chan struct{})
}

package admission

import (
	"context"
	"time"
)

const (
	// patience is how long a request waits to begin before it is refused.
	patience = 2 * time.Second
	// SmallBytes is the memory that comes with a request's or a call's own charge.
	SmallBytes = 16 << 10
	// refusalWeight is a goroutine's memory, in refusals on a stream.
	refusalWeight = 8
	// A stream asks again for memory after pauses that double, since thousands may be asking.
	firstMemoryPause, lastMemoryPause = 20 * time.Millisecond, 500 * time.Millisecond
)

// Ticket is all that one request holds, from its first byte to its last. One
// goroutine uses it at a time. A nil ticket holds nothing and never waits.
type Ticket struct {
	Party *Party
	// Lane is that of its memory and its turns.
	Lane Lane
	// Arrived is when its latest message had been read.
	Arrived time.Time
	// Judged says that a call of the request has counted towards the party's credit.
	Judged bool

	lasting      bool
	open, memory Charge
	turn, page   Turn
}

type ticketKey struct{}

// WithTicket returns a context in which TicketOf finds t.
func WithTicket(ctx context.Context, t *Ticket) context.Context {
	return context.WithValue(ctx, ticketKey{}, t)
}

// TicketOf returns the ticket of a context's request, or nil.
func TicketOf(ctx context.Context) *Ticket {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	return t
}

// PartyOf returns the party of a context's request, or else the node's own.
func (g *Gate) PartyOf(ctx context.Context) *Party {
	if t := TicketOf(ctx); t != nil {
		return t.Party
	}
	return g.own
}

// Open charges for the request itself, which is one of Requests or of Streams, and
// has headers of so many bytes. A stream waits where a request is refused.
func (t *Ticket) Open(kind Resource, headerBytes int) error {
	lane := t.Lane
	if t.lasting = kind == Streams; t.lasting {
		lane = Bulk
	}
	var ok bool
	if t.open, ok = t.Party.Take(kind, lane, 1+4*headerBytes/SmallBytes); !ok {
		return t.Party.Refuse(kind)
	}
	return nil
}

// Close gives everything back.
func (t *Ticket) Close() {
	t.Release()
	t.open.Return()
}

func (t *Ticket) patience() time.Duration {
	if t.lasting {
		return 0
	}
	return patience
}

// Begin waits for a turn at work that can still be refused.
func (t *Ticket) Begin(ctx context.Context, bytes int) (err error) {
	t.turn.End()
	t.turn, err = t.Party.await(ctx, queueOf(t.Lane, bytes), bytes, t.patience())
	return err
}

// BeginScript waits for a turn at a caller's own code. That can take thousands of
// times as long as a call, so no call is made to wait behind it.
func (t *Ticket) BeginScript(ctx context.Context, bytes int) (err error) {
	t.turn.End()
	t.turn, err = t.Party.await(ctx, scriptQueue, bytes, patience)
	return err
}

// Finish waits for a turn at encoding an answer. The call may have taken effect,
// so it is not refused.
func (t *Ticket) Finish(ctx context.Context, bytes int) {
	t.turn.End()
	t.turn, _ = t.Party.Turn(ctx, t.Lane, bytes) // A caller that has gone is sent nothing.
}

// Yield ends the request's turn. It must be called before anything that blocks.
func (t *Ticket) Yield() {
	if t != nil {
		t.turn.End()
	}
}

// Page waits for the right to make a list of unknown size, which lasts until it is written.
func (t *Ticket) Page(ctx context.Context) (err error) {
	if t != nil && t.page.of == nil {
		t.turn.End()
		t.page, err = t.Party.await(ctx, pageQueue, 0, t.patience())
	}
	return err
}

// EndPage gives that right up, before a long wait.
func (t *Ticket) EndPage() {
	if t != nil {
		t.page.End()
	}
}

// Reserve makes the request's memory so many bytes, or refuses.
func (t *Ticket) Reserve(bytes int) error {
	if !t.reserve(bytes) {
		return t.Party.Refuse(Memory)
	}
	return nil
}

// AwaitMemory is Reserve for a stream of calls, which a refusal would end for all of them.
func (t *Ticket) AwaitMemory(ctx context.Context, bytes int) error {
	for waited, pause := time.Duration(0), firstMemoryPause; !t.reserve(bytes); waited, pause = waited+pause, min(2*pause, lastMemoryPause) {
		if t.turn.End(); waited >= patience || !sleep(ctx, pause) {
			return t.Party.Refuse(Memory)
		}
	}
	return nil
}

func (t *Ticket) reserve(bytes int) (ok bool) {
	had := t.memory
	if t.memory.Return(); bytes <= SmallBytes {
		return true
	}
	if t.memory, ok = t.Party.Take(Memory, t.Lane, bytes); !ok && had.party != nil {
		t.memory = t.Party.force(Memory, had.lane, int(had.amount))
	}
	return ok
}

// Release ends the request's turn and its page, and gives back its memory.
func (t *Ticket) Release() {
	t.turn.End()
	t.page.End()
	t.memory.Return()
}

// Writing ends the request's turn and its page before a write, which may block.
// It keeps the memory that was reserved for the answer, and more if that was too little.
func (t *Ticket) Writing(bytes int) {
	t.turn.End()
	t.page.End()
	if bytes > max(SmallBytes, int(t.memory.amount)) {
		t.memory.Return()
		t.memory = t.Party.force(Memory, t.Lane, bytes)
	}
}

// HoldBack delays a refusal: for longer each time, or for the longest if asking
// was costly. It reports false, at once, if too many are held back already.
func (t *Ticket) HoldBack(ctx context.Context, costly bool) bool {
	t.Close()
	held, ok := t.Party.Take(Refusals, Bulk, refusalWeight)
	if ok {
		defer held.Return()
		delay := t.Party.NextHoldBack()
		if costly {
			delay = maxHoldBack
		}
		sleep(ctx, delay)
	}
	return ok
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

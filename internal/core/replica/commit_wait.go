package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// answer hands a call back to the driver, once nothing more holds it up.
func (h *Host) answer(c *Call) {
	switch {
	case h.TrueTime && h.mustWithhold(c):
		h.withheld = append(h.withheld, c)
	case c.Reply.Outcome == lease.OK && needsHistoryOnDisk(c.Request):
		h.Next.Replies, h.Next.Due = append(h.Next.Replies, c), true
	default:
		h.Out.Replies = append(h.Out.Replies, c)
	}
}

func needsHistoryOnDisk(r Request) bool {
	switch r := r.(type) {
	case *History:
		return true
	case *Freeze:
		return !r.TableOnly
	default:
		return false
	}
}

func (h *Host) refuse(c *Call, outcome lease.Outcome, reason string) {
	if outcome == Exhausted {
		h.Counters.Exhausted++
	}
	c.Reply = Reply{Outcome: outcome, Reason: reason}
	h.answer(c)
}

// mustWithhold is commit wait: a token is shown only once true time has
// certainly passed it, so any grant that begins afterwards, in any range, draws
// a greater one.
func (h *Host) mustWithhold(c *Call) bool {
	wait := h.untilPassed(c.newestToken())
	if wait <= 0 {
		return false
	}
	if h.Now.Error > 0 && wait <= h.longestCommitWait() {
		return true
	}
	// The clock went bad during the wait. Only a grant promises an order.
	if _, isClaim := c.Request.(*Acquire); isClaim && c.Reply.Outcome == lease.OK {
		c.Reply = Reply{Outcome: ClockUnsafe, Reason: tokensAhead}
	}
	return false
}

const tokensAhead = "its clock cannot be shown to have passed the newest token: check time synchronisation, and --min-token"

// longestCommitWait is the width of the widest interval allowed, and as much
// again for a token drawn by another leader.
func (h *Host) longestCommitWait() time.Duration { return 4 * h.MaxOffset }

func (h *Host) untilPassed(token lease.Token) time.Duration {
	return clock.Wall(token + 1).Sub(h.Now.Earliest())
}

// newestToken returns one at least as great as any that the answer to c shows.
func (c *Call) newestToken() (newest lease.Token) {
	if c.Reply.Lease != nil {
		newest = c.Reply.Lease.Token
	}
	if s := c.Reply.Settlement; s != nil {
		newest = s.By.Token
	}
	if c.HasLists() {
		newest = max(newest, c.listing.table.LastToken())
	}
	switch r := c.Request.(type) {
	case *History:
		for _, l := range r.Result.Lasting {
			newest = max(newest, l.Token)
		}
	case *Poll:
		for _, change := range r.Result.Changes {
			newest = max(newest, change.Lease.Token)
		}
	}
	return newest
}

// EndCommitWaits answers the calls whose wait is over, and returns when the
// next one will be.
func (h *Host) EndCommitWaits() (wake clock.Instant) {
	waiting := h.withheld
	h.withheld = nil
	for _, c := range waiting {
		h.answer(c)
	}
	wake = clock.Never
	for _, c := range h.withheld {
		wake = min(wake, h.Now.Elapsed.Add(h.untilPassed(c.newestToken())))
	}
	return wake
}

// Unanswered returns the calls that wait for the clock or for the next write.
func (h *Host) Unanswered() []*Call { return append(h.withheld, h.Next.Replies...) }

package admission

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxCredit lets a holder repeat some of its largest renewals, as it will
	// when replies are lost.
	maxCredit = 1 << 15
	// At a credit of wasteful a party has no priority, until it makes a renewal
	// that is needed, or for demotion at most.
	wasteful = -16
	demotion = 30 * time.Second

	// A refusal is held back for twice as long as the one before it, until the
	// party has gone without one for forgetRefusals.
	firstHoldBack, maxHoldBack = 5 * time.Millisecond, time.Second
	forgetRefusals             = 3 * maxHoldBack
)

// Party is one key on one connection. It is safe for concurrent use.
type Party struct {
	gate    *Gate
	key     *key
	address string
	number  uint32
	held    holdings
	// served is its place in each queue for turns, and known says that it has been
	// there before. The queue's mutex guards them.
	served [queueCount]float64
	known  [queueCount]bool

	// credit is its renewals that were needed, less its urgent calls that were not.
	credit    atomic.Int32
	demotedAt atomic.Int64

	mu        sync.Mutex
	holdBack  time.Duration
	refusedAt time.Time
}

// Number tells the party from the others of its node.
func (p *Party) Number() uint32 { return p.number }

// Key returns the name of its key.
func (p *Party) Key() string { return p.key.name }

// UrgentLane returns the lane of the party's renewals and releases. Priority has
// to be earned, or a flood of renewals would be a way to starve holders.
func (p *Party) UrgentLane() Lane {
	switch credit := p.credit.Load(); {
	case credit > 0:
		return Holder
	case credit > wasteful || time.Now().UnixNano()-p.demotedAt.Load() >= int64(demotion):
		return Urgent
	default:
		return Bulk
	}
}

// Judge records what came of an urgent call: how many leases needed their
// renewal, and how many were not held, or had only just been renewed.
func (p *Party) Judge(needed, wasted int) {
	// Two calls at once may lose an update, which the next makes good.
	credit := min(max(int(p.credit.Load())+needed-wasted, wasteful), maxCredit)
	if credit == wasteful {
		p.demotedAt.Store(time.Now().UnixNano())
	}
	p.credit.Store(int32(credit))
}

// NextHoldBack returns how long to keep the party waiting for a refusal. One that
// asks again at once would otherwise turn refusals into the flood.
func (p *Party) NextHoldBack() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.refusedAt) > forgetRefusals {
		p.holdBack = 0
	}
	p.holdBack, p.refusedAt = min(max(2*p.holdBack, firstHoldBack), maxHoldBack), now
	return p.holdBack
}

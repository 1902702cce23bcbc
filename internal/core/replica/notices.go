package replica

import (
	"cmp"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// This file is what a renewal tells its holder besides yes or no.

const (
	// maxRevocations is how many ended leases' revocations a leader remembers.
	maxRevocations = 1024
	// maxRevocationsPerReply bounds the text in the answer to a RenewMany.
	maxRevocationsPerReply = 256
)

func (l *leader) setRenewed(c *Call, name string, token lease.Token, r *lease.Result) {
	l.setReply(c, r)
	notice := l.notice(name, token, r.Outcome, r.Lease)
	c.Reply.Yield, c.Reply.Revocation = notice.Yield, notice.Revocation
}

func (l *leader) renewedOne(many *RenewMany, index int, outcome lease.Outcome, held *lease.Lease) {
	r := &many.Renewals[index]
	if r.Outcome = outcome; outcome == lease.OK && many.IgnoresNotices && held.Shortened() {
		r.Outcome = lease.NotCurrent // Its holder would count on more time than it was given.
	}
	notice := l.notice(r.Name, r.Token, outcome, held)
	if len(many.Notices) >= maxRevocationsPerReply {
		notice.Revocation = nil
	}
	if notice != (Notice{}) && !many.IgnoresNotices {
		notice.Index = index
		many.Notices = append(many.Notices, notice)
	}
}

func (l *leader) notice(name string, token lease.Token, outcome lease.Outcome, held *lease.Lease) (n Notice) {
	switch outcome {
	case lease.OK:
		if n.Yield = l.lines.outranked(held); held.Retimed() {
			n.TTL = held.TTL
		}
	case lease.Revoked:
		n.Revocation = held.Revocation()
	case lease.NotCurrent:
		n.Revocation = l.revocations.of(name, token)
	}
	return n
}

// SortNotices puts notices that came in parts in order.
func (r *RenewMany) SortNotices() {
	slices.SortFunc(r.Notices, func(a, b Notice) int { return cmp.Compare(a.Index, b.Index) })
}

// revocations remembers the latest revoked leases that have ended, so that the
// holder of one that was taken by force can be told by whom.
type revocations struct {
	byToken map[lease.Token]*lease.Lease
	oldest  []lease.Token
}

func (r *revocations) remember(ended *lease.Lease) {
	if ended.Revocation() == nil {
		return
	}
	if r.byToken == nil {
		r.byToken = map[lease.Token]*lease.Lease{}
	}
	if len(r.oldest) == maxRevocations {
		delete(r.byToken, r.oldest[0])
		r.oldest = r.oldest[1:]
	}
	r.byToken[ended.Token], r.oldest = ended, append(r.oldest, ended.Token)
}

func (r *revocations) of(name string, token lease.Token) *lease.Revocation {
	if l := r.byToken[token]; l != nil && l.Name() == name {
		return l.Revocation()
	}
	return nil
}

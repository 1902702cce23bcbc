package replica

import (
	"slices"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// promise is the deadline that renewals in the leader's memory have given a
// lease, or zero. Once its expiry is decided, it is stored as its complement.
type promise lease.Time

func (p promise) expiring() bool    { return p < 0 }
func (p promise) until() lease.Time { return lease.Time(max(p, ^p)) }

// promises holds one for each lease's handle. It is copy-on-write, so that a
// listing can read it on another goroutine.
type promises struct {
	pages promisePages
	// A page of an earlier epoch may be in a frozen copy, and so may pages itself if shared is set.
	epoch  uint64
	shared bool
}

type promisePages []*promisePage

const promisesPerPage = 255 // With its epoch, a page is 2 KiB.

type promisePage struct {
	epoch uint64
	of    [promisesPerPage]promise
}

func (pages promisePages) get(h lease.Handle) promise {
	if i := int(h / promisesPerPage); i < len(pages) && pages[i] != nil {
		return pages[i].of[h%promisesPerPage]
	}
	return 0
}

func (p *promises) get(h lease.Handle) promise { return p.pages.get(h) }

func (p *promises) set(h lease.Handle, to promise) {
	if p.get(h) == to {
		return
	}
	if p.shared {
		p.pages, p.shared = slices.Clone(p.pages), false
	}
	i := int(h / promisesPerPage)
	if missing := i + 1 - len(p.pages); missing > 0 {
		p.pages = append(p.pages, make(promisePages, missing)...)
	}
	if page := p.pages[i]; page == nil {
		p.pages[i] = &promisePage{epoch: p.epoch}
	} else if page.epoch != p.epoch {
		p.pages[i] = &promisePage{epoch: p.epoch, of: page.of}
	}
	p.pages[i].of[h%promisesPerPage] = to
}

// freeze returns a copy that never changes, in constant time.
func (p *promises) freeze() promisePages {
	p.epoch++
	p.shared = true
	return p.pages
}

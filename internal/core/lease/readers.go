package lease

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/valid"
)

// A name has places for so many readers. A reader takes one, and a writer all.

// Places returns how many places the claim would take.
func (c *Claim) Places() int { return places(c.Shared || c.Slots > 0) }

// Places returns how many places the lease takes.
func (l *Lease) Places() int { return places(l.Shared() || l.isSlot()) }

func places(one bool) int {
	if one {
		return 1
	}
	return valid.MaxReaders
}

// Vacancies returns how many places are free on name, or among so many slots of it.
func (t *Table) Vacancies(name string, slots int) int {
	switch {
	case slots > 0:
		return t.slots.held[name].free(slots)
	case t.byName[name] != nil:
		return 0
	default:
		return valid.MaxReaders - len(t.readers.of(name))
	}
}

// readerIndex finds shared leases, which Table.byName does not have.
type readerIndex struct {
	byName map[string]*[]*Lease // oldest first
	// byRequest has the tokens that were granted to a request id. There are
	// several only if different keys have used the same id.
	byRequest map[requestHash][]Token
}

func (x *readerIndex) of(name string) []*Lease {
	if readers := x.byName[name]; readers != nil {
		return *readers
	}
	return nil
}

func searchReaders(readers []*Lease, token Token) (at int, found bool) {
	return slices.BinarySearchFunc(readers, token, func(l *Lease, token Token) int { return cmp.Compare(l.Token, token) })
}

func (x *readerIndex) find(name string, token Token) *Lease {
	readers := x.of(name)
	if at, found := searchReaders(readers, token); found {
		return readers[at]
	}
	return nil
}

// grantedTo returns the reader of name that was granted to requestID, or nil.
func (x *readerIndex) grantedTo(name, requestID string, a Actor) *Lease {
	if x.byName[name] == nil {
		return nil
	}
	for _, token := range x.byRequest[hashRequest(name, requestID)] {
		if l := x.find(name, token); l != nil && l.grantedTo(requestID, a) {
			return l
		}
	}
	return nil
}

func (x *readerIndex) put(l *Lease) {
	readers := x.byName[l.Name()]
	if readers == nil {
		readers = new([]*Lease)
		x.byName[strings.Clone(l.Name())] = readers
	}
	at, found := searchReaders(*readers, l.Token)
	if found {
		(*readers)[at] = l
		return
	}
	*readers = slices.Insert(*readers, at, l)
	if l.requestID() != "" {
		hash := hashRequest(l.Name(), l.requestID())
		x.byRequest[hash] = append(x.byRequest[hash], l.Token)
	}
}

func (x *readerIndex) remove(l *Lease) {
	readers := x.byName[l.Name()]
	at, _ := searchReaders(*readers, l.Token)
	if *readers = slices.Delete(*readers, at, at+1); len(*readers) == 0 {
		delete(x.byName, l.Name())
	}
	hash := hashRequest(l.Name(), l.requestID())
	if rest := slices.DeleteFunc(x.byRequest[hash], func(token Token) bool { return token == l.Token }); len(rest) > 0 {
		x.byRequest[hash] = rest
	} else {
		delete(x.byRequest, hash)
	}
}

// fenceFor returns what a new reader of name shows to a fence.
func (x *readerIndex) fenceFor(name string, token Token) Token {
	if readers := x.of(name); readers != nil {
		return readers[0].extras.Fence
	}
	return token
}

// Package lease is the replicated table of one range's leases. The table is a
// pure function of the log: applying the same entries gives the same table and
// the same results on every replica.
package lease

import (
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
)

// Token is a fencing token. It is always below 2^53.
type Token int64

// Time is range time, in nanoseconds: the clock that the leaders of a range
// hand on through the log. It never runs faster than real time.
type Time int64

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t - earlier) }

// MaxMarkedTTL is the longest TTL whose renewals stay in the leader's memory.
// A change of leader extends such a lease by up to one TTL, which would be too
// much for a long one.
const MaxMarkedTTL = time.Minute

// Handle numbers the leases in one table from zero, so that a leader can keep
// its own state for each in a slice. It is reused, and is not replicated.
type Handle uint32

// Lease is one tenure of a name. It is never modified once in a table, so any
// goroutine may read it.
type Lease struct {
	Token      Token
	TTL        time.Duration
	AcquiredAt clock.Wall
	Handle     Handle
	// Redis says that it is a Redis lock, which only a Swap may extend.
	Redis bool

	slots   uint16   // how many its claim would take one of, if that is known
	extras  *Extras  // nil if it would be zero
	began   calendar // when it was granted, for a cooldown
	renewed Time     // the stamp of its grant or last logged renewal
	// text holds name, holder, value, request id and owner in one allocation;
	// ends says where the first four stop.
	text string
	ends [4]uint16
}

func (l *Lease) setText(name, holder, value, requestID, owner string) {
	// A builder always copies, where + may not, so no log entry is kept alive.
	var text strings.Builder
	text.Grow(len(name) + len(holder) + len(value) + len(requestID) + len(owner))
	for i, part := range [...]string{name, holder, value, requestID} {
		text.WriteString(part)
		l.ends[i] = uint16(text.Len())
	}
	text.WriteString(owner)
	l.text = text.String()
}

// Name is what the lease is on.
func (l *Lease) Name() string { return l.text[:l.ends[0]] }

// Size is that of its text.
func (l *Lease) Size() int { return len(l.text) }

// Holder is a label for people.
func (l *Lease) Holder() string { return l.text[l.ends[0]:l.ends[1]] }

// Value is what the holder attached.
func (l *Lease) Value() string { return l.text[l.ends[1]:l.ends[2]] }

func (l *Lease) requestID() string { return l.text[l.ends[2]:l.ends[3]] }

func (l *Lease) owner() string { return l.text[l.ends[3]:] }

func (l *Lease) isSlot() bool { return strings.Contains(l.Name(), names.SlotMark) }

// Actor is who makes a request.
type Actor struct {
	// Key names the access key, and is empty where keys are not in use.
	Key   string
	Admin bool
}

func (a Actor) mayUse(l *Lease) bool { return a.mayActFor(l.owner()) }

func (a Actor) mayActFor(owner string) bool {
	return a.Admin || a.Key == "" || owner == "" || a.Key == owner
}

func (l *Lease) grantedTo(requestID string, a Actor) bool {
	return requestID != "" && l.requestID() == requestID && a.mayUse(l)
}

// Reported returns a lease that another node has described, for the caller to
// complete. It lacks what only a table knows, so it must never be put in one.
func Reported(name, holder, value string) *Lease {
	l := new(Lease)
	l.setText(name, holder, value, "", "")
	return l
}

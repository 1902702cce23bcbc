package lease

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// Table holds one range's leases. It is not safe for concurrent use; an Image is.
type Table struct {
	state
	byName      map[string]*Lease
	peak        int // the most that byName has held since it was made
	coolingDown map[string]*Cooldown
	slotsHeld   map[string]int // by base name
	handles     Handle         // how many have been given out
	freeHandles []Handle
}

// state is the replicated part of a table. Copying it, with a clone of each
// tree, gives a snapshot in constant time.
type state struct {
	stamp     Stamp
	lastToken Token
	// takeovers holds the stamps of recent takeovers, oldest first. It is
	// replaced, never modified.
	takeovers []Time
	// downtime is wall time that range time has missed.
	downtime Time
	// holdOff is when a restored cluster may grant again.
	holdOff Time
	// tenures counts the tenures that have ended, and so numbers history.
	tenures  uint64
	registry *registry.Registry
	// roster is the registry version behind the range's last membership change.
	roster    uint64
	leases    *btree.BTreeG[*Lease]
	cooldowns *btree.BTreeG[*Cooldown]
}

func newTable() *Table {
	const degree = 32
	return &Table{
		state: state{
			registry:  &registry.Registry{},
			leases:    btree.NewG(degree, func(a, b *Lease) bool { return a.Name() < b.Name() }),
			cooldowns: btree.NewG(degree, forgottenBefore),
		},
		byName:      map[string]*Lease{},
		coolingDown: map[string]*Cooldown{},
		slotsHeld:   map[string]int{},
	}
}

// Stamp returns the stamp of the last entry applied.
func (s *state) Stamp() Stamp { return s.stamp }

// LastToken returns a token at least as great as any that was granted.
func (s *state) LastToken() Token { return s.lastToken }

// Len returns the number of held leases.
func (s *state) Len() int { return s.leases.Len() }

// CooldownCount returns the number of cooldowns that are remembered.
func (s *state) CooldownCount() int { return s.cooldowns.Len() }

// Tenures returns how many tenures have ended: the number of the next in history.
func (s *state) Tenures() uint64 { return s.tenures }

// Registry returns the members and keys. It is empty outside range 0.
func (s *state) Registry() *registry.Registry { return s.registry }

// HoldOff returns the time before which nothing is granted.
func (s *state) HoldOff() Time { return s.holdOff }

// Roster returns the registry version behind the last membership change.
func (s *state) Roster() uint64 { return s.roster }

// SetRoster records that a membership change made at version has applied.
func (t *Table) SetRoster(version uint64) { t.roster = max(t.roster, version) }

// Get returns the lease on name, or nil.
func (t *Table) Get(name string) *Lease { return t.byName[name] }

// HasSlots reports whether any slot of base is held.
func (t *Table) HasSlots(base string) bool { return t.slotsHeld[base] > 0 }

// Ascend visits, in order, the leases whose names have prefix and come after after.
func (s *state) Ascend(prefix, after string, visit func(*Lease) bool) {
	from := max(prefix, after)
	pivot := &Lease{text: from, ends: [4]uint16{uint16(len(from))}}
	s.leases.AscendGreaterOrEqual(pivot, func(l *Lease) bool {
		if l.Name() == after {
			return true
		}
		return strings.HasPrefix(l.Name(), prefix) && visit(l)
	})
}

// Marked reports whether the next takeover will extend l, in which case the
// leader may renew it without telling anyone.
func (s *state) Marked(l *Lease) bool {
	return l.TTL <= MaxMarkedTTL && (len(s.takeovers) == 0 || s.takeovers[len(s.takeovers)-1] <= l.renewed)
}

// Deadline returns when l ends according to the log. The leader may have
// promised more.
func (s *state) Deadline(l *Lease) Time {
	if l.TTL <= MaxMarkedTTL {
		// Only the first takeover after a renewal finds the lease marked.
		// Working that out here saves each takeover a visit to every lease.
		for _, at := range s.takeovers {
			if at > l.renewed {
				return at.Add(l.TTL)
			}
		}
	}
	return l.renewed.Add(l.TTL)
}

// Apply applies an entry that was logged in the given Raft term. It appends one
// result for each command, and returns the tenures that ended. An error means
// that the log is corrupt.
func (t *Table) Apply(term uint64, e *Entry, results []Result) ([]Result, Chunk, error) {
	if e.Stamp.Time <= t.stamp.Time {
		return nil, Chunk{}, fmt.Errorf("range time went from %d to %d", t.stamp.Time, e.Stamp.Time)
	}
	previous := t.stamp
	t.stamp = e.Stamp
	ended := Chunk{First: t.tenures}
	for i := range e.Commands {
		c := &e.Commands[i]
		var r Result
		switch c.Kind {
		case Acquire:
			r = t.acquire(c)
		case Renew:
			r = t.renew(c)
		case Release:
			r = t.release(c)
		case Expire:
			r = t.expire(term, c)
		case Takeover:
			t.takeOver(previous, c)
			previous = t.stamp
		case Revoke:
			r = t.revoke(c)
		case Reset:
			r = t.reset(c)
		case Register:
			r = t.register(c)
		default:
			return nil, Chunk{}, unknownKind(c.Kind)
		}
		if r.Effect == Ended {
			t.remove(r.Lease)
			t.tenures++
			ended.Add(r.Lease.Tenure(t.stamp.HLC, r.End, c.releaseNote()))
		}
		results = append(results, r)
	}
	t.forgetCooldowns()
	return results, ended, nil
}

func (t *Table) takeOver(previous Stamp, c *Command) {
	// A takeover older than the longest marked TTL gives only deadlines that
	// have passed. One of those stays, so that a lease which it extended is
	// not extended again by the next.
	now, keep := t.stamp.Time, t.takeovers
	for len(keep) > 1 && keep[1].Add(MaxMarkedTTL) < now {
		keep = keep[1:]
	}
	t.takeovers = append(slices.Clone(keep), now)
	t.lastToken = max(t.lastToken, c.Token)
	t.countDowntime(previous)
}

func (t *Table) register(c *Command) Result {
	if c.Change == nil {
		return Result{Outcome: Rejected, Reason: "the change is empty"}
	}
	next, err := t.registry.With(*c.Change)
	if err != nil {
		return Result{Outcome: Rejected, Reason: err.Error()}
	}
	t.registry = next
	return Result{}
}

// slotOf returns the slot of base that was granted to requestID, or nil.
func (t *Table) slotOf(base, requestID string, a Actor) (found *Lease) {
	t.Ascend(base+names.SlotMark, "", func(l *Lease) bool {
		if l.grantedTo(requestID, a) {
			found = l
		}
		return found == nil
	})
	return found
}

func (t *Table) insert(l *Lease) {
	if n := len(t.freeHandles); n > 0 {
		l.Handle, t.freeHandles = t.freeHandles[n-1], t.freeHandles[:n-1]
	} else {
		l.Handle = t.handles
		t.handles++
	}
	t.put(l)
	t.countSlot(l, 1)
	t.peak = max(t.peak, len(t.byName))
}

func (t *Table) countSlot(l *Lease, change int) {
	if base := names.Base(l.Name()); base != l.Name() {
		if t.slotsHeld[base] += change; t.slotsHeld[base] == 0 {
			delete(t.slotsHeld, base)
		}
	}
}

func (t *Table) put(l *Lease) {
	t.byName[l.Name()] = l
	t.leases.ReplaceOrInsert(l)
}

func (t *Table) remove(l *Lease) {
	delete(t.byName, l.Name())
	t.leases.Delete(l)
	t.countSlot(l, -1)
	t.freeHandles = append(t.freeHandles, l.Handle)
	if len(t.byName) == 0 && t.handles > 1024 {
		t.handles, t.freeHandles = 0, nil
	}
	// A Go map never gives memory back, so replace one that has emptied.
	if t.peak > 1024 && len(t.byName) < t.peak/16 {
		smaller := make(map[string]*Lease, len(t.byName))
		maps.Copy(smaller, t.byName)
		t.byName, t.peak = smaller, len(smaller)
	}
}

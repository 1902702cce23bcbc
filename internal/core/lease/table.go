package lease

import (
	"fmt"
	"maps"
	"time"

	"github.com/google/btree"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Table holds one range's leases. It is not safe for concurrent use; an Image is.
type Table struct {
	state
	byName        map[string]*Lease // all but readers
	readers       readerIndex
	unsorted      unsorted
	peak          int // the most that byName has held since it was made
	coolingDown   map[string]*Cooldown
	slots         slotIndex
	renewalLoad   RenewalLoad
	byOwner       map[string]*Holding
	spentIn       [spentListCount]map[requestHash]bool
	expiredByName map[string]*expiredLease
	jobsByAge     *btree.BTreeG[*Job]
	handles       Handle // how many have been given out
	freeHandles   []Handle
}

// state is the replicated part of a table. Copying it, with a clone of each
// tree, gives a snapshot in constant time.
type state struct {
	// version says which rules apply, and what the log may hold. That of range 0
	// is the cluster's, which the other ranges follow.
	version   version.Number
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
	// roster is the registry's revision behind the range's last membership change.
	roster    uint64
	leases    *btree.BTreeG[*Lease]
	cooldowns *btree.BTreeG[*Cooldown]
	// spent holds request ids, oldest first. A list grows at its end and is cut
	// at its start, so a copy of the slice stays as it was.
	spent   [spentListCount][]requestHash
	expired *btree.BTreeG[*expiredLease]
	jobs    *btree.BTreeG[*Job]
}

func newTable() *Table {
	const degree = 32
	return &Table{
		state: state{
			version:   version.First,
			registry:  &registry.Registry{},
			leases:    btree.NewG(degree, listedBefore),
			cooldowns: btree.NewG(degree, forgottenBefore),
			expired:   btree.NewG(degree, expiredBefore),
			jobs:      btree.NewG(degree, jobNamedBefore),
		},
		byName:        map[string]*Lease{},
		readers:       readerIndex{byName: map[string]*[]*Lease{}, byRequest: map[requestHash][]Token{}},
		unsorted:      unsorted{byToken: map[Token]*Lease{}},
		coolingDown:   map[string]*Cooldown{},
		byOwner:       map[string]*Holding{},
		slots:         slotIndex{held: map[string]*slotSet{}, byRequest: map[requestHash][]string{}},
		spentIn:       [spentListCount]map[requestHash]bool{{}, {}},
		expiredByName: map[string]*expiredLease{},
		jobsByAge:     btree.NewG(degree, jobForgottenBefore),
	}
}

// Version returns the version whose rules the table follows.
func (s *state) Version() version.Number { return s.version }

// Stamp returns the stamp of the last entry applied.
func (s *state) Stamp() Stamp { return s.stamp }

// LastToken returns a token at least as great as any that was granted.
func (s *state) LastToken() Token { return s.lastToken }

// CooldownCount returns the number of cooldowns that are remembered.
func (s *state) CooldownCount() int { return s.cooldowns.Len() }

// Tenures returns how many tenures have ended: the number of the next in history.
func (s *state) Tenures() uint64 { return s.tenures }

// Registry returns the members and keys. It is empty outside range 0.
func (s *state) Registry() *registry.Registry { return s.registry }

// HoldOff returns the time before which nothing is granted.
func (s *state) HoldOff() Time { return s.holdOff }

// Roster returns the registry's revision behind the last membership change.
func (s *state) Roster() uint64 { return s.roster }

// SetRoster records that a membership change made at a revision has applied.
func (t *Table) SetRoster(revision uint64) { t.roster = max(t.roster, revision) }

// Get returns the lease on name, or its oldest reader, or nil.
func (t *Table) Get(name string) *Lease {
	if l := t.byName[name]; l != nil {
		return l
	}
	if readers := t.readers.of(name); readers != nil {
		return readers[0]
	}
	return nil
}

// Find returns the lease on name that has token, or nil.
func (t *Table) Find(name string, token Token) *Lease {
	if l := t.byName[name]; l != nil && l.Token == token {
		return l
	}
	return t.readers.find(name, token)
}

// Marked reports whether the next takeover will extend l, in which case the
// leader may renew it without telling anyone.
func (s *state) Marked(l *Lease) bool {
	return l.mayBeMarked() && (len(s.takeovers) == 0 || s.takeovers[len(s.takeovers)-1] <= l.renewed)
}

func (l *Lease) mayBeMarked() bool { return l.TTL <= MaxMarkedTTL && !l.Redis }

// Deadline returns when l ends according to the log. The leader may have
// promised more.
func (s *state) Deadline(l *Lease) Time { return max(s.lastExtended(l).Add(l.TTL), l.Floor()) }

// LongestLeft returns the most time that l's holder can be counting on.
func (s *state) LongestLeft(l *Lease) time.Duration { return max(l.TTL, l.Floor().Sub(s.stamp.Time)) }

func (s *state) lastExtended(l *Lease) Time {
	if l.mayBeMarked() {
		// Only the first takeover after a renewal finds the lease marked.
		// Working that out here saves each takeover a visit to every lease.
		for _, at := range s.takeovers {
			if at > l.renewed {
				return at
			}
		}
	}
	return l.renewed
}

// usualTenureBytes is a record of history with a short name and holder.
const usualTenureBytes = 80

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
	if ends := len(e.releases) + len(e.expiries); ends > 1 {
		ended.Data = make([]byte, 0, ends*usualTenureBytes)
	}
	for _, c := range e.Commands {
		// A leader stamps an entry once, so only its first takeover can show downtime.
		if _, ok := c.(*Takeover); ok {
			t.countDowntime(previous)
			previous = t.stamp
		}
		r := t.apply(term, c)
		if r.Replaced != nil {
			t.tenures++
			ended.Add(r.Replaced.Tenure(t.stamp.HLC, EndReleased, replacedNote))
		}
		if r.Effect == Ended {
			t.remove(r.Lease)
			r.ReadersRemain = r.Lease.Shared() && t.readers.of(r.Lease.Name()) != nil
			t.tenures++
			tenure := r.Lease.Tenure(t.stamp.HLC, r.End, "")
			if release, ok := c.(*Release); ok {
				tenure.Note, tenure.Work = release.Note, release.Work
			}
			ended.Add(tenure)
			r.Recorded = tenure.ScheduledAt != 0 && t.endRun(r.Lease, c, &tenure)
		}
		results = append(results, r)
	}
	t.forgetCooldowns()
	t.forgetIdleJobs()
	return results, ended, nil
}

func (t *Table) apply(term uint64, c Command) Result {
	switch c := c.(type) {
	case *Claim:
		return t.acquire(c)
	case *Renew:
		return t.renew(c)
	case *Update:
		return t.update(c)
	case *Release:
		return t.release(c)
	case *Swap:
		return t.swap(c)
	case *Expire:
		return t.expire(term, c)
	case *Takeover:
		return t.takeOver(c)
	case *Revoke:
		return t.revoke(c)
	case *Reset:
		return t.reset(c)
	case *ForgetJob:
		return t.forgetJob(c)
	case *Register:
		return t.register(c)
	case *Upgrade:
		return t.upgrade(c)
	case *ShortenHoldOff:
		return t.shortenHoldOff(c)
	default:
		panic(fmt.Sprintf("lease: no rule for %T", c))
	}
}

func (t *Table) insert(l *Lease) {
	if n := len(t.freeHandles); n > 0 {
		l.Handle, t.freeHandles = t.freeHandles[n-1], t.freeHandles[:n-1]
	} else {
		l.Handle = t.handles
		t.handles++
	}
	t.put(l)
	t.slots.add(l)
	t.count(l, 1)
	t.peak = max(t.peak, len(t.byName))
}

func (t *Table) put(l *Lease) {
	if l.Shared() {
		t.readers.put(l)
	} else {
		t.byName[l.Name()] = l
	}
	t.putInOrder(l)
}

func (t *Table) remove(l *Lease) {
	if l.Shared() {
		t.readers.remove(l)
	} else {
		delete(t.byName, l.Name())
	}
	t.removeFromOrder(l)
	t.slots.remove(l)
	t.count(l, -1)
	t.freeHandles = append(t.freeHandles, l.Handle)
	if t.Len() == 0 && t.handles > 1024 {
		t.handles, t.freeHandles = 0, nil
	}
	// A Go map never gives memory back, so replace one that has emptied.
	if t.peak > 1024 && len(t.byName) < t.peak/16 {
		smaller := make(map[string]*Lease, len(t.byName))
		maps.Copy(smaller, t.byName)
		t.byName, t.peak = smaller, len(smaller)
	}
}

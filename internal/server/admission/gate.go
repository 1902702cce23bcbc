// Package admission shares a node's memory and cores among its callers, so that
// none of them can cost another its lease.
//
// Each caller is a Party: one key on one connection. Whatever it has the node
// keep is charged to a budget, and whatever it has the node compute is done in a
// turn. Both are shared fairly among keys, and then among a key's connections.
// Both come in lanes, so that renewals never compete with bulk work.
package admission

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Lane is a class of work. Each has budgets of its own.
type Lane uint8

// Nodes of different versions exchange these numbers, so they never change.
const (
	// Holder is the renewals and releases of a party whose renewals have been needed.
	Holder Lane = iota
	// Urgent is those of a party that has yet to show that.
	Urgent
	// Bulk is everything else.
	Bulk
	laneCount
)

const (
	// maxPages is how many lists may be between their reading and their encoding.
	// Each can be megabytes, and its size is not known beforehand.
	maxPages = 8
	// minRequests keeps a small limit on calls from shutting out probes and streams.
	minRequests = 1000
	// maxLabels is how many keys are named in the counts of what was shed.
	maxLabels = 100
	// warnEvery spaces out the log's lines on shedding.
	warnEvery = time.Minute
)

// Config is what a gate is made from.
type Config struct {
	// Cores is how many goroutines can run at once.
	Cores int
	// These are the node's flags.
	MaxCalls, MaxWaiters, MaxWatchers, MaxConnections int
	Log                                               *slog.Logger
}

// Gate is one node's budgets and turns. It is safe for concurrent use.
type Gate struct {
	log     *slog.Logger
	budgets [resourceCount][laneCount]budget
	// Each of these serves two lanes, Holder most.
	urgent, large, frames turns
	bulk, pages, scripts  turns
	lateness              lateness
	own                   *Party
	parties               atomic.Uint32
	warned, readAhead     atomic.Int64

	mu   sync.Mutex
	keys map[string]*key
	shed map[string]*shedCounts // by label
}

type shedCounts [resourceCount]atomic.Uint64

// key is what the parties of one access key have in common.
type key struct {
	name string
	// shed is nil until it has been refused.
	shed   atomic.Pointer[shedCounts]
	held   holdings
	queues [queueCount]keyQueue
}

// New returns a gate with nothing in use.
func New(c Config) *Gate {
	g := &Gate{log: c.Log, keys: map[string]*key{}, shed: map[string]*shedCounts{"": {}}}
	// Every connection can have a request open, whatever the others have.
	requests := max(c.MaxCalls/8, c.MaxConnections*5/4, minRequests)
	for r, limits := range [resourceCount][laneCount]int{
		Calls:    {c.MaxCalls, c.MaxCalls, c.MaxCalls},
		Requests: {requests, requests, requests},
		Memory:   {Holder: 48 << 20, Urgent: 32 << 20, Bulk: 64 << 20},
		Waiting:  {Bulk: c.MaxCalls + 2*c.MaxWaiters},
		Streams:  {Bulk: max(2*(c.MaxConnections+c.MaxWatchers), minRequests)},
		Refusals: {Bulk: 100_000},
	} {
		for lane, limit := range limits {
			g.budgets[r][lane].limit = int64(limit)
		}
	}
	// Bulk work leaves half of the cores to the engine, the peers and renewals.
	half := max(c.Cores/2, 1)
	g.urgent.free, g.bulk.free, g.pages.free = half, half, maxPages
	g.scripts.free = max(c.Cores/4, 1)
	g.large.free, g.large.holders = half, largeQueues
	g.frames.free, g.frames.holders = half, frameQueues
	g.own = g.NewParty("", "this node")
	return g
}

// Own returns the party of the node's own calls.
func (g *Gate) Own() *Party { return g.own }

// NewParty returns a party for a key's name, which is empty for a caller with
// none. The address is for the log.
func (g *Gate) NewParty(keyName, address string) *Party {
	g.mu.Lock()
	defer g.mu.Unlock()
	k := g.keys[keyName]
	if k == nil {
		k = &key{name: keyName}
		g.keys[keyName] = k
	}
	return &Party{gate: g, key: k, address: address, number: g.parties.Add(1)}
}

// Shed is how often a key has been refused for want of a resource.
type Shed struct {
	Key      string
	Resource Resource
	Count    uint64
}

// Shed returns the counts so far, for callers with no key and for every key that has been refused.
func (g *Gate) Shed() (all []Shed) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for label, counts := range g.shed {
		for r := range Refusals {
			all = append(all, Shed{label, r, counts[r].Load()})
		}
	}
	return all
}

// Usage returns how much of a resource is in use over all lanes, and its limit for bulk work.
func (g *Gate) Usage(r Resource) (used, limit int) {
	for lane := range g.budgets[r] {
		used += int(g.budgets[r][lane].used.Load())
	}
	return used, int(g.budgets[r][Bulk].limit)
}

// countsOf gives a key a label only once it is refused, so that the metrics name no others.
func (g *Gate) countsOf(k *key) *shedCounts {
	if counts := k.shed.Load(); counts != nil {
		return counts
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	label := k.name
	if g.shed[label] == nil && len(g.shed) > maxLabels {
		label = "(other)"
	}
	if g.shed[label] == nil {
		g.shed[label] = new(shedCounts)
	}
	k.shed.Store(g.shed[label])
	return g.shed[label]
}

// Refuse counts a call that is shed for want of a resource, and returns its refusal.
func (p *Party) Refuse(r Resource) error {
	p.gate.countsOf(p.key)[r].Add(1)
	g, now := p.gate, time.Now().UnixNano()
	if last := g.warned.Load(); now-last >= int64(warnEvery) && g.warned.CompareAndSwap(last, now) {
		g.log.Warn("refusing calls for load", "resource", r.String(), "key", p.key.name, "from", p.address)
	}
	return resources[r].refusal
}

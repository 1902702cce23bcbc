package shard

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure-lease/tenure"
)

// view is what one worker has seen of its group's leases: all of them, or only
// the workers'.
type view struct {
	group  Group
	layout string
	synced bool
	// workers has the token of each worker's lease, by name.
	workers map[string]tenure.Token
	held    []bool
	// dissenters are leases of this generation that carry another number of shards.
	dissenters map[string]tenure.Info
	// foreignWorkers and foreignShards are the names that other generations hold.
	foreignWorkers, foreignShards nameSet
	// newer are the announcements of newer generations.
	newer nameSet
	// wants has how many shards each asks for, by id.
	wants map[string]int
}

type nameSet map[string]struct{}

func (s nameSet) set(name string, present bool) {
	if present {
		s[name] = struct{}{}
	} else {
		delete(s, name)
	}
}

func newView(group Group) view {
	return view{
		group: group, layout: group.layout(), held: make([]bool, group.Shards),
		workers: map[string]tenure.Token{}, dissenters: map[string]tenure.Info{}, wants: map[string]int{},
		foreignWorkers: nameSet{}, foreignShards: nameSet{}, newer: nameSet{},
	}
}

func (v *view) apply(e tenure.Event) {
	switch e.Kind {
	case tenure.EventReset:
		*v = newView(v.group)
	case tenure.EventSynced:
		v.synced = true
	case tenure.EventPresent, tenure.EventAcquired, tenure.EventVacant:
		v.record(e.Name, e.Lease)
	}
}

// record notes who holds name now; lease is nil if nobody does.
func (v *view) record(name string, lease *tenure.Info) {
	rest := strings.TrimPrefix(name, v.group.prefix())
	if id, ok := strings.CutPrefix(rest, wantsDir); ok {
		v.recordWant(id, lease)
		return
	}
	id, isWorker := strings.CutPrefix(rest, workersDir)
	if isWorker && strings.HasPrefix(id, announcementMark) && strings.Count(id, "/") == 1 {
		v.newer.set(name, lease != nil && generationOf(lease.Value) > v.group.Generation)
		return
	}
	number, isShard := strings.CutPrefix(rest, shardsDir)
	shard, err := strconv.ParseUint(number, 10, 16)
	isWorker, isShard = isWorker && !strings.Contains(id, "/"), isShard && err == nil
	if !isWorker && !isShard {
		return // Another group, or something else, has a name under ours.
	}
	if isShard && int(shard) < len(v.held) {
		v.held[shard] = lease != nil
	}
	foreign := lease != nil && generationOf(lease.Value) != v.group.Generation
	v.foreignWorkers.set(name, foreign && isWorker)
	v.foreignShards.set(name, foreign && isShard)
	delete(v.workers, name)
	delete(v.dissenters, name)
	switch {
	case lease == nil || foreign:
	case lease.Value != v.layout:
		v.dissenters[name] = *lease
	case isWorker:
		v.workers[name] = lease.Token
	}
}

func (v *view) recordWant(id string, lease *tenure.Info) {
	delete(v.wants, id)
	if lease == nil || strings.Contains(id, "/") {
		return
	}
	if lacks := parseWant(lease.Value, v.layout); lacks > 0 {
		v.wants[id] = lacks
	}
}

// admission is whether a newcomer may take shards.
type admission int

const (
	undecided admission = iota
	admitted
	// giveWay means to leave, and to join again later.
	giveWay
)

// admits judges a newcomer by the running group, which is the one that holds
// shards: a worker that only has its own lease may be a dead newcomer. It needs
// a view of the whole group.
//
// With no shard held, nobody starts beside a worker that disagrees. A newcomer
// watches only once it holds its own lease, so of two that disagree at least one
// sees the other. The older then waits for the younger to give way.
func (v *view) admits(token tenure.Token) (admission, error) {
	if len(v.foreignShards) > 0 {
		return undecided, nil
	}
	verdict := admitted
	for name, other := range v.dissenters {
		switch {
		case strings.HasPrefix(name, v.group.prefix()+shardsDir):
			return undecided, fmt.Errorf("%w: %s has %.40q by %q, not %d: use that number, or give a higher Generation",
				ErrMismatch, v.group.Name, other.Value, other.Holder, v.group.Shards)
		case other.Token <= token:
			verdict = giveWay
		case verdict == admitted:
			verdict = undecided
		}
	}
	if slices.Contains(v.held, true) {
		return admitted, nil
	}
	return verdict, nil
}

// share returns how many shards a worker should own. The oldest workers have
// the remainder, so that nobody else's share grows in a join or shrinks in a
// leave, and no shard moves between two that stay.
func (v *view) share(worker string) int {
	older, ok := v.older(worker, workersDir)
	if !ok {
		return 0
	}
	share := v.group.Shards / len(v.workers)
	if older < v.group.Shards%len(v.workers) {
		share++
	}
	return share
}

// scoutRank reports whether a worker is a scout, and how many are before it.
func (v *view) scoutRank(worker string) (rank int, isScout bool) {
	rank, ok := v.older(worker, workersDir+scoutMark)
	return rank, ok && rank < scouts
}

// older counts the workers that joined before this one, of those whose names
// begin with among. It reports false if this one's lease has gone.
func (v *view) older(worker, among string) (count int, ok bool) {
	token, ok := v.workers[worker]
	among = v.group.prefix() + among
	for name, other := range v.workers {
		if (other < token || other == token && name < worker) && strings.HasPrefix(name, among) {
			count++
		}
	}
	return count, ok
}

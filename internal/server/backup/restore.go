package backup

import (
	"crypto/rand"
	"encoding/binary"
	"iter"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/store"
)

const (
	// A query decodes a whole chunk for one match, so chunks stay small.
	chunkBytes = 8 << 10
	// chunksPerImport bounds the history that waits in memory for each range.
	chunksPerImport = 32
)

// Plan describes the cluster that a restore makes. Nothing in it has a default.
type Plan struct {
	// Node names its one member.
	Node    string
	Ranges  int
	HoldOff time.Duration
	// MinToken is a floor for tokens, besides the backup's own.
	MinToken lease.Token
	// TrueTime says that the cluster will run with --true-time.
	TrueTime bool
	Now      clock.Wall
}

// Restore makes the data directory of a new cluster of one node, with the
// backup's history, cooldowns, jobs and keys, and with its leases ended.
func (b *Backup) Restore(dir string, plan Plan) error {
	return store.Restore(dir, func(s *store.Store) error {
		identity := s.Identity()
		identity.Cluster, identity.Ranges = newClusterID(), plan.Ranges
		identity.Seeds = []registry.Member{{ID: identity.Node, Name: plan.Node}}
		origins := b.origins(plan, identity.Seeds)

		// A table holds the size of its history, and the store takes history
		// only after the tables, so the first pass just counts.
		err := b.eachTenure(plan.Now, func(t lease.Tenure) error {
			origins[names.Range(t.Name, plan.Ranges)].Tenures++
			return nil
		})
		if err != nil {
			return err
		}
		var genesis []durable.Range
		for id, origin := range origins {
			genesis = append(genesis, durable.Genesis(id, origin))
		}
		if err := s.Enrol(identity, genesis); err != nil {
			return err
		}
		return b.importHistory(s, plan)
	})
}

// newClusterID differs from the old cluster's, so that neither its surviving
// nodes nor its clients take the two for one.
func newClusterID() (id durable.ClusterID) {
	for id == 0 {
		var random [8]byte
		rand.Read(random[:])
		id = durable.ClusterID(binary.BigEndian.Uint64(random[:]))
	}
	return id
}

func (b *Backup) origins(plan Plan, members []registry.Member) []lease.Origin {
	// A backup that was made during an upgrade can have ranges of two versions.
	var newest version.Number
	for _, table := range b.tables {
		newest = max(newest, table.Version())
	}
	origins := make([]lease.Origin, plan.Ranges)
	for id := range origins {
		origins[id] = lease.Origin{
			Registry: &registry.Registry{Revision: 1, Members: members, Keys: b.tables[0].Registry().Keys},
			// A name may have changed its range, so each takes the greatest of all.
			MinToken: b.Floor(plan).Token,
			Version:  newest,
			Now:      plan.Now,
			HoldOff:  plan.HoldOff,
			Tenures:  b.firstTenure(),
		}
	}
	for _, table := range b.tables {
		for _, c := range table.Cooldowns() {
			origin := &origins[names.Range(c.Name, plan.Ranges)]
			origin.Cooldowns = append(origin.Cooldowns, c)
		}
		for _, j := range table.RestoredJobs(plan.Now) {
			origin := &origins[names.Range(j.Name, plan.Ranges)]
			origin.Jobs = append(origin.Jobs, j)
		}
	}
	return origins
}

// firstTenure is the number at which restored history begins. If the backup's
// was incomplete, it leaves a gap that tells the store so.
func (b *Backup) firstTenure() uint64 {
	if b.incompleteBefore != 0 {
		return 1
	}
	return 0
}

func (b *Backup) importHistory(s *store.Store, plan Plan) error {
	// The last chunk that waits for a range is the one being filled.
	waiting := make([][]lease.Chunk, plan.Ranges)
	for id := range waiting {
		waiting[id] = []lease.Chunk{{First: b.firstTenure(), EndedAt: b.incompleteBefore}, {First: b.firstTenure()}}
	}
	err := b.eachTenure(plan.Now, func(t lease.Tenure) (err error) {
		id := names.Range(t.Name, plan.Ranges)
		c := &waiting[id][len(waiting[id])-1]
		if c.Add(t); len(c.Data) < chunkBytes {
			return nil
		}
		if len(waiting[id]) >= chunksPerImport {
			err = s.ImportHistory(id, waiting[id])
			waiting[id] = nil
		}
		waiting[id] = append(waiting[id], lease.Chunk{First: c.First + uint64(c.Count)})
		return err
	})
	for id := 0; id < len(waiting) && err == nil; id++ {
		err = s.ImportHistory(id, waiting[id])
	}
	return err
}

// eachTenure visits the history of all ranges in order of time, since it is
// trimmed from its old end, and then the leases, as ended now.
func (b *Backup) eachTenure(now clock.Wall, visit func(lease.Tenure) error) (err error) {
	readers, heads := make([]func() (lease.Chunk, error, bool), b.Ranges), make([]*lease.Chunk, b.Ranges)
	advance := func(id int) error {
		c, err, more := readers[id]()
		if heads[id] = nil; more {
			heads[id] = &c
		}
		return err
	}
	for id, history := range b.histories {
		next, stop := iter.Pull2(history)
		defer stop()
		readers[id] = next
		if err := advance(id); err != nil {
			return err
		}
	}
	for id := earliest(heads); id >= 0; id = earliest(heads) {
		tenures, err := store.TenuresOf(*heads[id])
		for i := 0; i < len(tenures) && err == nil; i++ {
			err = visit(tenures[i])
		}
		if err == nil {
			err = advance(id)
		}
		if err != nil {
			return err
		}
	}
	for _, table := range b.tables {
		table.Ascend("", "", func(l *lease.Lease) bool {
			err = visit(l.Tenure(max(now, l.AcquiredAt), lease.EndRestored, ""))
			return err == nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// earliest returns the index of the chunk that ended first, or -1 if all are nil.
func earliest(chunks []*lease.Chunk) int {
	found := -1
	for i, c := range chunks {
		if c != nil && (found < 0 || c.EndedAt < chunks[found].EndedAt) {
			found = i
		}
	}
	return found
}

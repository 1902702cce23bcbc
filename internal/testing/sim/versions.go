package sim

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// An old node is the present code, saying that it knows only the first version.
// This file holds it to what real old code could read.

// install stops a server, and gives it code that knows a version.
func (s *server) install(knows version.Number) {
	s.crash()
	s.say("now knows version %d", knows)
	s.config.Knows = knows
}

// refusesItsDisk is old code meeting a newer format.
func (s *server) refusesItsDisk() bool { return s.disk.meta.Version > s.config.Knows }

// requireKnown fails the run if a write has a command that not every member has
// ever been able to read.
func (s *server) requireKnown(write *durable.Write) {
	if s.risen || !s.mixed {
		return
	}
	var entry lease.Entry
	for _, r := range write.Ranges {
		for _, e := range r.Entries {
			if e.GetType() != raftpb.EntryNormal || len(e.GetData()) == 0 {
				continue
			}
			s.must(entry.Decode(e.GetData()))
			for _, c := range entry.Commands {
				if _, isUpgrade := c.(*lease.Upgrade); !isUpgrade && lease.Needs(c) > version.First {
					s.fail("%s logged %T before the cluster's version had risen", s.name, c)
				}
			}
		}
	}
}

// noteVersion takes a server's new status, whose version may have risen.
func (s *server) noteVersion() {
	if s.view.Version == version.First {
		return
	}
	if !s.risen {
		s.say("sees version %d", s.view.Version)
		s.risen = true
		s.requireAllWereNew(s.view.Registry)
	}
	if s.view.RangesUpgraded {
		s.upgradedAt = min(s.upgradedAt, s.now)
	}
}

func (s *server) requireAllWereNew(reg *registry.Registry) {
	for _, m := range reg.Members {
		if member := s.server(m.ID); member != nil && !member.wasNew {
			s.fail("the version rose, though %s has never run code that knows it", m.Name)
		}
	}
	if s.mixed {
		s.reached["MixedClustersUpgraded"]++
	}
}

// changeCode upgrades a server, or now and then rolls it back.
func (s *storm) changeCode(victim *server, d time.Duration) {
	if s.chance(0.5) {
		victim = oneOf(s.world, s.servers...)
	}
	knows := version.Latest
	// An operator who has not looked may roll back just as the version rises.
	if s.chance(0.25) && !s.risen {
		knows = version.First
		s.reached["RollBacksOfCode"]++
	}
	if knows != victim.config.Knows {
		victim.install(knows)
		s.unlessOver(oneOf(s.world, d, d/100), victim.start)
	}
}

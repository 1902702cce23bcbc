package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"syscall"
)

// turn is one system's go at one piece of work, on a new cluster.
type turn struct {
	*lab
	cluster cluster
	client  client
}

// leases is the turn's client, for work that only Tenure and etcd are given.
func (t turn) leases() leaseClient { return t.client.(leaseClient) }

type work struct {
	id, title string
	unit      unit
	measure   func(context.Context, turn) (sample, error)
	// failover work needs several nodes, and gets more turns, since elections
	// are partly chance. Slow work gets one turn.
	failover, slow bool
	// These say what else can do the work, besides etcd.
	redis, floor bool
}

var (
	cycleMany = work{id: "cycle-512", title: "acquire + release, 512 callers", unit: perSecond, measure: cycles(1, manyCallers), redis: true}
	cycleOne  = work{id: "cycle-1", title: "acquire + release, one caller", unit: perSecond, measure: cycles(1, 1), redis: true, floor: true}
	readMany  = work{id: "read-lease", title: "linearizable reads, 512 callers", unit: perSecond, measure: reads(fastestLinearizable)}

	comparison = []work{
		cycleMany,
		{id: "cycle-64", title: "acquire + release, 64 clients", unit: perSecond, measure: cycles(64, 64), redis: true, floor: true},
		cycleOne,
		{id: "hand-off", title: "hand-offs, 16 waiters", unit: perSecond, measure: handOffs},
		readMany,
		{id: "read-index", title: "reads by round trip, 512 callers", unit: perSecond, measure: reads(byRoundTrip)},
		{id: "read-stale", title: "stale reads, 512 callers", unit: perSecond, measure: reads(stale)},
		{id: "renew", title: "renewals", unit: perSecond, measure: renewals, slow: true},
		{id: "memory", title: "resident memory for each lease", unit: inBytes, measure: memoryPerLease, slow: true},
		{id: "expiry-one", title: "lateness of one expiry", unit: inMilliseconds, measure: oneExpiry},
		{id: "expiry-many", title: "lateness of the last of 20,000", unit: inMilliseconds, measure: manyExpiries, slow: true},
		{id: "sigkill", title: "gap after SIGKILL of the leader", unit: inMilliseconds, measure: gapAfter(syscall.SIGKILL), failover: true},
		{id: "sigterm", title: "gap after SIGTERM of the leader", unit: inMilliseconds, measure: gapAfter(syscall.SIGTERM), failover: true},
	}
)

// The default limit on renewals would end the search for the most that a node can do.
var unlimitedTenure = tenureWith(tenureSystem.name, 1, false, "--max-renewals", "10000000")

func compare(ctx context.Context, l *lab) (found results, err error) {
	_, noRedis := exec.LookPath("redis-server")
	for _, nodes := range l.nodes {
		for _, w := range comparison {
			systems := []system{unlimitedTenure, etcdSystem}
			if w.floor {
				systems = append(systems, floorSystem)
			}
			if w.redis {
				systems = append(systems, portSystem)
			}
			if w.redis && nodes == 1 && noRedis == nil {
				systems = append(systems, redisSystem)
			}
			systems = slices.DeleteFunc(systems, func(s system) bool { return !l.systems.MatchString(s.name) })
			if err := l.takeTurns(ctx, &found, w, nodes, systems); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// takeTurns alternates the systems, so that a slow spell of the machine falls on all.
func (l *lab) takeTurns(ctx context.Context, found *results, w work, nodes int, systems []system) error {
	if !l.only.MatchString(w.id) || w.failover && nodes < 3 {
		return nil
	}
	rounds := l.rounds
	if w.failover {
		rounds = 2*rounds - 1
	} else if w.slow {
		rounds = 1
	}
	for range rounds {
		for _, sys := range systems {
			var s sample
			err := l.withCluster(ctx, sys, nodes, func(ctx context.Context, t turn) (err error) {
				s, err = w.measure(ctx, t)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s on %d nodes of %s: %w", w.id, nodes, sys.name, err)
			}
			log.Printf("%-12s nodes=%d %-10s %s", w.id, nodes, sys.name, w.unit.format(s.value))
			found.add(w, nodes, sys.name, s)
		}
	}
	return nil
}

func (l *lab) withCluster(ctx context.Context, sys system, nodes int, use func(context.Context, turn) error) error {
	c, err := sys.start(ctx, l, nodes)
	if err != nil {
		return err
	}
	defer c.processes().stop()
	first, err := c.connect(ctx, false)
	if err != nil {
		return err
	}
	defer first.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return use(ctx, turn{l, c, first})
}

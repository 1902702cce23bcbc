package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tenure-lease/tenure"
)

// report takes one figure of a trial.
type report func(title string, u unit, value float64)

// trials are run once, on Tenure alone. Each fails if a lease is lost.
var trials = []struct {
	id    string
	nodes int
	run   func(context.Context, turn, report) error
}{
	{"idle", 1, idle},
	{"idle", 3, idle},
	{"growth", 1, growth},
	{"failover", 3, failover},
	{"million", 1, million},
	{"churn", 1, churn},
}

func scale(ctx context.Context, l *lab) (found results, err error) {
	variants := []system{tenureSystem, tenureWith("16 ranges", 16, false), tenureWith("TLS", 1, true)}
	for _, w := range []work{cycleMany, cycleOne, readMany} {
		if err := l.takeTurns(ctx, &found, w, 3, variants); err != nil {
			return found, err
		}
	}
	for _, trial := range trials {
		if !l.only.MatchString(trial.id) {
			continue
		}
		err := l.withCluster(ctx, tenureSystem, trial.nodes, func(ctx context.Context, t turn) error {
			return trial.run(ctx, t, func(title string, u unit, value float64) {
				log.Printf("%-12s %s: %s", trial.id, title, u.format(value))
				found.add(work{id: trial.id, title: title, unit: u}, trial.nodes, tenureSystem.name, sample{value: value})
			})
		})
		if err != nil {
			return found, fmt.Errorf("%s: %w", trial.id, err)
		}
	}
	return found, nil
}

func (t turn) tenure() *tenureClient { return t.client.(*tenureClient) }

func (t turn) shrunk(d time.Duration) time.Duration { return d / time.Duration(t.shrink) }

func idle(ctx context.Context, t turn, report report) error {
	span := t.shrunk(30 * time.Second)
	leader, err := t.cluster.leader(ctx)
	if err != nil {
		return err
	}
	_, before, err := leader.usage()
	if err = errors.Join(err, pause(ctx, span)); err != nil {
		return err
	}
	resident, after, err := leader.usage()
	report("idle leader's share of a core", inPercent, 100*(after-before).Seconds()/span.Seconds())
	report("idle leader's memory", inMebibytes, float64(resident)/mebibyte)
	return err
}

// growth shows what ten times the leases cost.
func growth(ctx context.Context, t turn, report report) error {
	c, node, have := t.tenure(), t.cluster.processes()[0], 0
	for _, want := range []int{100_000 / t.shrink, 1_000_000 / t.shrink} {
		err := forEach(ctx, want-have, func(ctx context.Context, i int) error {
			return c.leave(ctx, numbered("held", have+i), time.Hour)
		})
		if err != nil {
			return err
		}
		have = want
		s, err := rate(ctx, 3*t.span, cyclers([]client{c}, manyCallers))
		resident, _, usageErr := node.usage()
		if err = errors.Join(err, usageErr); err != nil {
			return err
		}
		node.kill()
		began := time.Now()
		if err := (servers{node}).launch(ctx, c.cluster.ready); err != nil {
			return err
		}
		restart := time.Since(began)
		if err := c.read(ctx, numbered("held", have-1), fastestLinearizable); err != nil {
			return err
		}
		with := fmt.Sprintf(" with %s leases", count.format(float64(have)))
		report("acquire + release"+with, perSecond, s.value)
		report("memory"+with, inMebibytes, float64(resident)/mebibyte)
		report("restart after SIGKILL"+with, inMilliseconds, milliseconds(restart).value)
	}
	return nil
}

func failover(ctx context.Context, t turn, report report) error {
	const ttl = 10 * time.Second
	held, err := t.tenure().holdMore(ctx, nil, 500_000/t.shrink, ttl)
	leader, leaderErr := t.cluster.leader(ctx)
	if err = errors.Join(err, leaderErr, pause(ctx, t.shrunk(ttl))); err != nil {
		return err
	}
	leader.kill()
	if err := pause(ctx, 2*ttl); err != nil {
		return err
	}
	return reportKept(ctx, t, report, "leases of 10 s kept through SIGKILL of the leader", held)
}

func reportKept(ctx context.Context, t turn, report report, title string, held []*tenure.Lease) error {
	lost, err := t.tenure().countLost(ctx, held)
	if err == nil && lost > 0 {
		return fmt.Errorf("%d of %d leases were lost", lost, len(held))
	}
	report(title, count, float64(len(held)))
	return err
}

// million keeps other names changing hands, or there would be no snapshots.
func million(ctx context.Context, t turn, report report) error {
	const snapshots = "tenure_snapshots_saved_total"
	c, span := t.tenure(), t.shrunk(5*time.Minute)
	held, err := c.holdMore(ctx, nil, 1_000_000/t.shrink, 30*time.Second)
	before, metricErr := c.cluster.metric(ctx, snapshots)
	if err = errors.Join(err, metricErr); err != nil {
		return err
	}
	s, err := rate(ctx, span, cyclers([]client{c}, 16))
	after, metricErr := c.cluster.metric(ctx, snapshots)
	resident, _, usageErr := t.cluster.processes()[0].usage()
	if err = errors.Join(err, metricErr, usageErr); err != nil {
		return err
	}
	if err := reportKept(ctx, t, report, fmt.Sprintf("leases of 30 s kept for %v", span), held); err != nil {
		return err
	}
	report("meanwhile, acquire + release by 16 callers", perSecond, s.value)
	report("meanwhile, snapshots", count, after-before)
	report("memory at the end", inMebibytes, float64(resident)/mebibyte)
	return nil
}

// churn acquires and releases names that are never used again, and reports the
// peaks of each fifth of the time.
func churn(ctx context.Context, t turn, report report) error {
	const parts, looks = 5, 24
	node, total := t.cluster.processes()[0], t.shrunk(10*time.Minute)
	var callers []func(context.Context) error
	for caller := range manyCallers {
		prefix, next := numbered("churn", caller), 0
		callers = append(callers, func(ctx context.Context) error {
			next++
			return t.client.cycle(ctx, numbered(prefix, next))
		})
	}
	for part := range time.Duration(parts) {
		var memory, disk, perLook float64
		for range looks {
			// With its warm-up, each look takes its share of the time.
			s, err := rate(ctx, total/parts/looks*4/5, callers)
			resident, _, usageErr := node.usage()
			if err = errors.Join(err, usageErr); err != nil {
				return err
			}
			memory, disk, perLook = max(memory, float64(resident)), max(disk, float64(node.diskBytes())), perLook+s.value
		}
		until := fmt.Sprintf("churn until %v: ", total/parts*(part+1))
		report(until+"acquire + release", perSecond, perLook/looks)
		report(until+"peak memory", inMebibytes, memory/mebibyte)
		report(until+"peak disk", inMebibytes, disk/mebibyte)
	}
	return nil
}

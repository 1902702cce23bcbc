package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// rowLimit ends a row whose load cannot even be set up.
	rowLimit = time.Minute
	// runawayBytes ends a row before a node takes the whole machine's memory.
	runawayBytes = 2048 * mebibyte
)

// trial is one row, at one size, on a cluster of its own.
type trial struct {
	*lab
	row     row
	cluster *tenureCluster
	found   *outcome
	// takeovers is how many the nodes' metrics would show if no leader changed.
	takeovers float64
}

// neighbours runs each load beside bystanders, and fails if a target is missed.
func neighbours(ctx context.Context, l *lab, out io.Writer) error {
	// The nodes inherit this environment, and are to manage without either.
	if err := errors.Join(os.Unsetenv("GOMEMLIMIT"), os.Unsetenv("GOGC")); err != nil {
		return err
	}
	if _, err := l.build(ctx, "..", "tenure"); err != nil {
		return err
	}
	var found outcomes
	for _, nodes := range l.nodes {
		for _, r := range rows {
			for _, size := range r.sizes(l.times) {
				if !l.only.MatchString(r.id) || ctx.Err() != nil {
					continue
				}
				began := time.Now()
				turns := make(outcomes, max(r.turns/l.shrink, 1))
				for i := range turns {
					turns[i] = runTurn(ctx, l, r, nodes, size)
				}
				o := turns.typical(r)
				log.Printf("%-12s %d nodes, size %d, %.1f s: %s", r.id, nodes, o.Size, time.Since(began).Seconds(), o.verdict())
				found = append(found, o)
			}
		}
	}
	if len(found) == 0 {
		return errors.Join(ctx.Err(), fmt.Errorf("-only %q matches no row", l.only))
	}
	return errors.Join(found.print(out, l.options), l.writeJSON(found), found.missed(), ctx.Err())
}

func runTurn(ctx context.Context, l *lab, r row, nodes, size int) *outcome {
	o := &outcome{Row: r.id, Nodes: nodes, Size: max(size/l.shrink, 1)}
	before, beforeErr := readHostCPU()
	err := (&trial{lab: l, row: r, found: o}).run(ctx)
	after, afterErr := readHostCPU()
	o.OthersCPU = after.othersShareSince(before)
	o.judge(r, errors.Join(err, beforeErr, afterErr))
	return o
}

func (t *trial) run(ctx context.Context) error {
	var flags []string
	if t.row.flags != nil {
		flags = t.row.flags(t.options)
	}
	c, err := tenureWith("tenure", 1, false, flags...).start(ctx, t.lab, t.found.Nodes)
	if err != nil {
		return err
	}
	t.cluster = c.(*tenureCluster)
	defer t.cluster.stop()
	crowd, err := gatherBystanders(ctx, t.cluster, max(bystanderCount/t.shrink, 10))
	defer crowd.close()
	if err != nil {
		return err
	}
	if t.takeovers, err = t.cluster.metric(ctx, takeoversMetric); err != nil {
		return err
	}

	loadCtx, cancel := context.WithTimeoutCause(ctx, rowLimit+2*t.span, errors.New("the load did not end in time"))
	defer cancel()
	conduct := t.row.conduct
	if conduct == nil {
		conduct = (*trial).plain
	}
	loadErr := conduct(t, loadCtx)

	// What the bystanders went through counts even if the load failed.
	t.found.RenewalP99 = crowd.renewalP99()
	t.found.Lost = crowd.countLost(ctx)
	for _, s := range t.cluster.servers {
		t.found.PeakBytes = append(t.found.PeakBytes, s.peakBytes())
	}
	err = await(ctx, func(ctx context.Context) error {
		takeovers, err := t.cluster.metric(ctx, takeoversMetric)
		t.found.LeaderChanges = int(max(takeovers-t.takeovers, 0))
		return err
	})
	return errors.Join(loadErr, err)
}

const takeoversMetric = "tenure_takeovers_total"

func (t *trial) job(load string) job {
	redis := strings.Split(t.cluster.list(func(s *server) string { return s.redisAddr }), ",")
	return job{Load: load, Endpoints: t.cluster.addrs(), Redis: redis, Size: t.found.Size, Shrink: t.shrink, Span: t.span}
}

// noise runs a job in a process of its own. Once that has set up its load,
// meanwhile is called, if there is one, and the job goes on until it returns.
func (t *trial) noise(ctx context.Context, j job, meanwhile func(context.Context) error) (tally, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var guard errgroup.Group
	// The copies keep their processes when a node is started again.
	var nodes []server
	for _, s := range t.cluster.servers {
		nodes = append(nodes, *s)
	}
	guard.Go(func() error {
		for pause(ctx, 100*time.Millisecond) == nil {
			if slices.ContainsFunc(nodes, func(s server) bool { return s.peakBytes() > runawayBytes }) {
				cancel(fmt.Errorf("the load was stopped, since a node passed %d MiB", runawayBytes/mebibyte))
			}
		}
		return nil
	})
	result, err := j.spawn(ctx, t.nice, meanwhile)
	cancel(nil)
	return result, errors.Join(err, guard.Wait())
}

func (t *trial) plain(ctx context.Context) (err error) {
	t.found.Noise, err = t.noise(ctx, t.job(t.row.id), nil)
	return err
}

// besideWrites compares the rate of writes under the load with that without it.
// The writers have their own process, so that they share nothing with watchers.
func (t *trial) besideWrites(ctx context.Context) error {
	writes := t.job(writesLoad)
	writes.Span /= 2
	var without, with tally
	var err error
	if t.row.minShare > 0 {
		if without, err = t.noise(ctx, writes, nil); err != nil {
			return err
		}
	}
	t.found.Noise, err = t.noise(ctx, t.job(t.row.id), func(ctx context.Context) (err error) {
		with, err = t.noise(ctx, t.job(writesLoad), nil)
		return err
	})
	t.found.Writes = float64(with.Done) / t.span.Seconds()
	t.found.WritesWithout = float64(without.Done) / writes.Span.Seconds()
	return err
}

// acrossRestart kills the leader and starts it again, which is one change of
// leader that does not count.
func (t *trial) acrossRestart(ctx context.Context) (err error) {
	t.found.Noise, err = t.noise(ctx, t.job(t.row.id), func(ctx context.Context) error {
		leader, err := t.cluster.leader(ctx)
		if err != nil {
			return err
		}
		forgotten, err := (&tenureCluster{servers: servers{leader}}).metric(ctx, takeoversMetric)
		if err != nil {
			return err
		}
		t.takeovers += 1 - forgotten
		leader.kill()
		if err := leader.start(); err != nil {
			return err
		}
		// By then, a holder that has not renewed since has given its lease up.
		return pause(ctx, max(t.span, reconnectTTL*4/5))
	})
	return err
}

// pastRenewalLimit asks for leases that need twice the renewals that a node admits.
func (t *trial) pastRenewalLimit(ctx context.Context) error {
	limit, err := (&tenureCluster{servers: t.cluster.servers[:1]}).metric(ctx, `tenure_limit{resource="renewals"}`)
	if err != nil {
		return err
	}
	t.found.Size = int(2 * limit * renewalPeriod(greedyTTL).Seconds())
	return t.plain(ctx)
}

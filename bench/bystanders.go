package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure"
)

const (
	bystanderCount = 200
	bystanderTTL   = 5 * time.Second
	bystanderGuard = bystanderTTL / 20
	// bystanderSpread keeps the bystanders from all renewing at one moment.
	bystanderSpread = 500 * time.Millisecond
)

// renewalPeriod is the longest that the Go client leaves between renewals.
func renewalPeriod(ttl time.Duration) time.Duration { return ttl * 3 / 10 }

// bystanders each have a client of their own, and do nothing but hold a lease.
type bystanders struct {
	clients []*tenure.Client
	leases  []*tenure.Lease

	stop     chan struct{}
	watching sync.WaitGroup
	// latencies has each one's renewals.
	latencies [][]time.Duration
}

// gatherBystanders returns some that must be closed even after an error.
func gatherBystanders(ctx context.Context, c *tenureCluster, n int) (*bystanders, error) {
	b := &bystanders{clients: make([]*tenure.Client, n), leases: make([]*tenure.Lease, n), latencies: make([][]time.Duration, n), stop: make(chan struct{})}
	return b, forEach(ctx, n, func(ctx context.Context, i int) (err error) {
		if err := pause(ctx, bystanderSpread*time.Duration(i)/time.Duration(n)); err != nil {
			return err
		}
		if b.clients[i], err = tenure.New(tenure.Config{Endpoints: c.addrs(), GuardBand: bystanderGuard}); err != nil {
			return err
		}
		if b.leases[i], err = b.clients[i].TryAcquire(ctx, claim(numbered("bystander", i), bystanderTTL)); err != nil {
			return err
		}
		b.watching.Go(func() { b.latencies[i] = timeRenewals(b.leases[i], b.stop) })
		return nil
	})
}

// timeRenewals times each renewal from when it was sent, or was due if that is
// earlier, so that attempts that failed are in the figure. So is one that is
// still unanswered at the end.
func timeRenewals(l *tenure.Lease, stop <-chan struct{}) (latencies []time.Duration) {
	// The safe deadline is a fixed time after the last accepted request was sent.
	age := func() time.Duration { return bystanderTTL - bystanderGuard - l.Remaining() }
	for {
		due := time.Now().Add(renewalPeriod(bystanderTTL) - age())
		select {
		case <-l.DeadlineMoved():
			latencies = append(latencies, max(age(), time.Since(due)))
			continue
		case <-l.Context().Done():
		case <-stop:
		}
		if overdue := time.Since(due); overdue > 0 {
			latencies = append(latencies, overdue)
		}
		return latencies
	}
}

// renewalP99 ends the timing of renewals.
func (b *bystanders) renewalP99() time.Duration {
	close(b.stop)
	b.watching.Wait()
	all := slices.Concat(b.latencies...)
	if len(all) == 0 {
		return 0
	}
	slices.Sort(all)
	return all[len(all)*99/100]
}

// countLost asks the cluster too, in case it let a lease go that its holder
// still believes in. While it cannot answer, the holder's own deadline decides.
func (b *bystanders) countLost(ctx context.Context) int {
	var kept atomic.Int64
	_ = forEach(ctx, len(b.leases), func(ctx context.Context, i int) error {
		l := b.leases[i]
		err := await(ctx, func(ctx context.Context) error {
			if l.Context().Err() != nil {
				return nil
			}
			err := b.clients[i].Check(ctx, l.Name(), l.Token())
			if errors.Is(err, tenure.ErrLost) {
				l.Abandon()
			}
			return err
		})
		if err == nil && l.Context().Err() == nil {
			kept.Add(1)
		}
		return nil
	})
	return len(b.leases) - int(kept.Load())
}

func (b *bystanders) close() {
	for _, c := range b.clients {
		if c != nil {
			_ = c.Close()
		}
	}
	b.watching.Wait()
}

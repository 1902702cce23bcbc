package pool

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPoolAtRestSeldomWakesAndStillKeepsTime(t *testing.T) {
	withNetwork(t, Config{}, nil, func(f *fakeNetwork) {
		const span = 20 * time.Second
		time.Sleep(time.Second + tickPeriod/2)
		// lock would end the rest.
		look := func() (now tick) {
			synctest.Wait()
			f.Pool.mu.Lock()
			defer f.Pool.mu.Unlock()
			return f.now
		}
		wakings := 0
		for range ticks(span) {
			before := look()
			if time.Sleep(tickPeriod); look() != before {
				wakings++
			}
		}
		if pings := int(ticks(span) / idlePingAfter); wakings < pings || wakings > 2*pings+1 {
			f.t.Errorf("it woke %d times for %d rounds of pings", wakings, pings)
		}
		f.lock()
		defer f.unlock()
		if want := 1 + ticks(time.Second+span); f.now != want {
			f.t.Errorf("it has counted %d ticks, want %d", f.now, want)
		}
	})
}

func TestARestEndsBeforeACallOrAnElectionRunsOutOfTime(t *testing.T) {
	p, c := New(Config{}), connectedTo(true)
	p.now, p.surveyed, p.budget.credit, p.conns = 0, true, fullBudget, []*conn{c}
	if p.leaderAt = 10 - electionLimit; p.restsFor() != 9 {
		t.Errorf("with no leader it would rest for %d ticks, want 9", p.restsFor())
	}
	if c.pending = map[uint64]*Call{1: {lane: Waits, expires: 5}}; p.restsFor() != 4 {
		t.Errorf("with a call out it would rest for %d ticks, want 4", p.restsFor())
	}
}

package replica

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

func TestOneKeyLeavesTheLastOfALimitToOthers(t *testing.T) {
	const limit, share = 170, 160
	for flag, tune := range map[string]func(*Config){
		"--max-leases":   func(c *Config) { c.Limits.Leases = limit },
		"--max-renewals": func(c *Config) { c.Limits.Renewals = limit * lease.LoadOf(time.Second) },
		"--max-waiters":  func(c *Config) { c.Limits.Waiters = limit },
	} {
		for keys, want := range map[int]int{1: limit, 2: share} {
			a, asked := newAlone(t, tune), 0
			a.table.Registry().Keys = make([]registry.Key, keys)
			if flag == "--max-waiters" {
				a.grant("A", "line", time.Minute)
			}
			takeAll := func(key string) (taken []*Call) {
				for {
					asked++
					request := claim(fmt.Sprint(asked), fmt.Sprint(asked), time.Second)
					if flag == "--max-waiters" {
						request = waitFor(fmt.Sprint(asked), "line", 0)
					}
					request.Actor.Key = key
					c := a.begin(request)
					if a.settle(); c.Reply.Outcome == Exhausted && strings.Contains(c.Reply.Reason, flag) || asked > 2*limit {
						return taken
					}
					taken = append(taken, c)
				}
			}
			noisy := takeAll("noisy")
			if quiet := takeAll("quiet"); len(noisy) != want || len(quiet) != limit-want {
				t.Errorf("%s with %d keys: the first got %d and the second %d", flag, keys, len(noisy), len(quiet))
			}
			for _, c := range noisy {
				a.Cancel(c)
			}
			if a.advance(2 * time.Second); a.table.HeldBy("noisy") != (lease.Holding{}) || a.leader.lines.byOwner["noisy"] != 0 {
				t.Errorf("%s: the key is still counted", flag)
			}
		}
	}
}

func TestAReleaseIsNotBehindACrowdOfReadersInTheLog(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.WindowBytes = 16 << 10 })
	l, writer := a.grant("A", "job", 10*time.Second), a.grant("W", "page", 10*time.Second)
	for i := range 1000 {
		reader := waitFor(fmt.Sprint(i), "page", 0)
		reader.Shared, reader.Value = true, strings.Repeat("v", 1<<10)
		a.begin(reader)
	}
	a.settle()
	a.stalled = true
	a.begin(releaseOf(writer))
	a.settle()
	release := a.begin(releaseOf(l))
	for a.stalled = false; !a.answered[release]; {
		a.turn()
	}
	if ahead := a.table.Len(); ahead > 16 {
		t.Errorf("%d readers went first", ahead)
	}
	if a.settle(); a.table.Len() != 1000 {
		t.Errorf("%d were granted in the end", a.table.Len())
	}
}

func TestRenewalsThatAnUpdateSendsThroughTheLogEarnNoPriority(t *testing.T) {
	a := newAlone(t)
	l := a.grant("A", "job", 10*time.Second)
	a.advance(3 * time.Second)
	a.begin(&Update{Name: "job", Token: l.Token, TTL: 5 * time.Second})
	one := Renewal{Name: "job", Token: l.Token}
	if c := a.do(lease.OK, &RenewMany{Renewals: []Renewal{one, one, one}}); c.Early != 3 {
		t.Errorf("%d of 3 were called early", c.Early)
	}
}

func TestUpdatesInFlightCannotPassTheRenewalLimit(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.Limits.Renewals = lease.LoadOf(time.Second) })
	l := a.grant("A", "job", time.Second)
	a.begin(&Update{Name: "job", Token: l.Token, TTL: time.Minute})
	// Between the two, the load that it gave up could go to a new lease.
	a.do(Exhausted, &Update{Name: "job", Token: l.Token, TTL: time.Second})
	a.do(lease.OK, &Update{Name: "job", Token: l.Token, TTL: time.Second})
}

func TestRepeatsOfALeaseWhoseTTLIsChangingStayWithinTheLogsWindow(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.WindowBytes = 16 << 10 })
	l := a.grant("A", "job", 10*time.Second)
	one := Renewal{Name: "job", Token: l.Token}
	a.stalled = true
	a.begin(&Update{Name: "job", Token: l.Token, TTL: 5 * time.Second})
	for range 10 {
		a.begin(&RenewMany{Renewals: slices.Repeat([]Renewal{one}, 1000)})
	}
	a.begin(&RenewMany{Renewals: []Renewal{one}})
	if a.settle(); len(a.leader.postponed) != 9 {
		t.Errorf("%d calls wait outside the log, want the nine that repeat and found it full", len(a.leader.postponed))
	}
}

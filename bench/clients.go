package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
)

// A foreignClient is a program in bench/clients that measures one client from
// inside its own process, and prints a cost. It fails if it loses a lease.
type foreignClient struct {
	id, name string
	prepare  func() (interpreter string, err error)
	args     []string
}

var foreignClients = []foreignClient{
	{"python", "Python", clientenv.PreparePython, []string{"clients/cost.py", "blocking"}},
	{"python-asyncio", "Python, asyncio", clientenv.PreparePython, []string{"clients/cost.py", "asyncio"}},
	{"typescript", "TypeScript", clientenv.PrepareNode, []string{"clients/cost.mjs"}},
}

type cost struct {
	// HoldMs and BareMs are the median times of a hold, and of its two calls made by hand.
	HoldMs, BareMs float64
	// CoreShare, Threads and Timers are measured while the leases are kept.
	CoreShare, Threads, Timers float64
}

// clientCosts measures what the Python and TypeScript clients take of their own process.
func clientCosts(ctx context.Context, l *lab) (found results, err error) {
	leases, holds := 10_000/l.shrink, max(2000/l.shrink, 1)
	keeping := fmt.Sprintf(" with %s leases of 10 s", count.format(float64(leases)))
	for range l.rounds {
		for _, client := range foreignClients {
			if !l.only.MatchString(client.id) {
				continue
			}
			err := l.withCluster(ctx, tenureSystem, 1, func(ctx context.Context, t turn) error {
				c, err := client.measure(ctx, t.cluster.processes()[0].addr, holds, leases, t.shrunk(30*time.Second))
				if err != nil {
					return err
				}
				log.Printf("%s: %+v", client.name, c)
				report := func(title string, u unit, value float64) {
					found.add(work{id: client.id, title: title, unit: u}, 1, client.name, sample{value: value})
				}
				report("two bare HTTP calls", inMilliseconds, c.BareMs)
				report("what a hold adds to them", inMilliseconds, c.HoldMs-c.BareMs)
				report("share of a core"+keeping, inPercent, 100*c.CoreShare)
				report("threads"+keeping, count, c.Threads)
				report("timers"+keeping, count, c.Timers)
				return nil
			})
			if err != nil {
				return found, fmt.Errorf("%s: %w", client.name, err)
			}
		}
	}
	return found, nil
}

func (f foreignClient) measure(ctx context.Context, addr string, holds, leases int, span time.Duration) (c cost, err error) {
	interpreter, err := f.prepare()
	if err != nil {
		return c, err
	}
	cmd := exec.CommandContext(ctx, interpreter, f.args...)
	cmd.Args = append(cmd.Args, addr, strconv.Itoa(holds), strconv.Itoa(leases), fmt.Sprint(span.Seconds()))
	cmd.Env, cmd.Stderr = []string{}, os.Stderr // None of the user's TENURE_ settings.
	out, err := cmd.Output()
	if err != nil {
		return c, err
	}
	return c, json.Unmarshal(out, &c)
}

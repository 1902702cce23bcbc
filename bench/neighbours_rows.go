package main

import (
	"context"
	"slices"
	"strconv"
)

// The servers' default limits, which no row goes beyond. Connections leave room
// for the bystanders'.
const (
	mostWaiters     = 100_000
	mostCalls       = 100_000
	mostWatchers    = 10_000
	mostConnections = 9_000
)

// row is one kind of noisy neighbour.
type row struct {
	id string
	// what says what size counts.
	what string
	// limit, if set, has the row run again at ten times its size, or at limit if
	// that is less.
	size, limit int
	// load runs in a child process.
	load func(*noise, context.Context) error
	// conduct runs in the bystanders' process. The default only waits for load.
	conduct func(*trial, context.Context) error
	// flags are given to the nodes.
	flags func(options) []string

	// minShare is the least rate of writes, as a share of that without the load.
	minShare float64
	// turns, if set, is how many times it runs, each on a new cluster. One share
	// varies by more than a tenth, so a close target is judged by the median.
	turns int
	// overLimit means that some must be refused, and that memory may be large.
	overLimit bool
	// outage means that renewals must wait for an election, so their time is not judged.
	outage bool
}

// sizes returns the row's sizes: both, or the one that times selects.
func (r row) sizes(times int) []int {
	both := slices.Compact([]int{r.size, max(r.size, min(10*r.size, r.limit))})
	switch times {
	case 1:
		return both[:1]
	case 10:
		return both[len(both)-1:]
	}
	return both
}

// writesLoad is no row: it is what the watchers' rows measure.
const writesLoad = "writes"

var rows []row

// The rows start processes that look rows up, so they cannot be an initialiser.
func init() {
	rows = []row{
		{id: "slots-1024", what: "waiters, for 1,024 and 1,023 slots in turn", size: 500, limit: mostWaiters, load: slotWaiters(1024)},
		{id: "slots-100", what: "waiters, for 100 and 99 slots in turn", size: 2000, limit: mostWaiters, load: slotWaiters(100)},
		{id: "list", what: "JSON callers of List, for pages of 1,000", size: 300, limit: mostConnections, load: (*noise).list},
		{id: "slow-readers", what: "slow readers of a page of 4 KiB values", size: 300, limit: mostConnections, load: (*noise).slowReaders},
		{id: "share-busy", what: "watchers of a busy prefix", size: 200, load: watchers(true), conduct: (*trial).besideWrites, minShare: 0.3},
		{id: "share-quiet", what: "watchers that never match", size: 2000, load: watchers(false), conduct: (*trial).besideWrites, minShare: 0.9, turns: 15},
		{id: "watch-busy", what: "watchers of a busy prefix", size: 5000, limit: mostWatchers, load: watchers(true), conduct: (*trial).besideWrites},
		{id: "watch-quiet", what: "watchers that never match", size: 9000, limit: mostWatchers, load: watchers(false), conduct: (*trial).besideWrites},
		{id: "gets", what: "Gets at once, of a name with 1,000 waiters", size: 20_000, limit: mostCalls, load: (*noise).gets},
		{id: "shards", what: "shards, on 100 workers", size: 16_384, load: (*noise).shards},
		{id: "gzip", what: "senders of 4 MB of gzip", size: 1, limit: mostConnections, load: (*noise).gzipped},
		{id: "empty-calls", what: "senders of two million empty calls", size: 1, limit: mostConnections, load: (*noise).emptyCalls},
		{id: "renewals", what: "leases of 2 s: twice the renewal limit", load: (*noise).greedy, conduct: (*trial).pastRenewalLimit, flags: shrunkRenewalLimit, overLimit: true},
		{id: "reconnect", what: "clients with leases, as the leader restarts", size: 3000, load: (*noise).manyClients, conduct: (*trial).acrossRestart, outage: true},

		{id: "history", what: "JSON callers of History, with 4 KiB values", size: 1000, load: (*noise).history},
		{id: "metrics", what: "readers of /metrics", size: 1000, load: pages("/metrics")},
		{id: "pages", what: "readers of the probes and the console", size: 1000, load: pages("/readyz", "/healthz", "/", "/console/app.js", "/console/style.css")},
		{id: "status", what: "callers of Status and Diagnose", size: 1000, load: (*noise).status},
		{id: "values", what: "JSON callers of Acquire and Release, with 4 KiB", size: 3000, load: (*noise).values},
		{id: "poll", what: "callers of Poll, for all of 1,000 leases", size: 1000, load: (*noise).poll},
		{id: "renew-one", what: "renewers of one lease, 8,192 times a call", size: 300, load: (*noise).renewOne},
		{id: "connections", what: "connections that each repeat a Get", size: mostConnections, load: (*noise).connections},
		{id: "slow-bodies", what: "requests that send 1 MiB, and then trickle", size: 1000, load: (*noise).slowBodies},
		{id: "uploads", what: "HTTP/2 connections that each send batches of 1 MiB", size: 3000, load: (*noise).uploads},
		{id: "frames", what: "HTTP/2 connections that send only pings and resets", size: 300, limit: mostConnections, load: (*noise).frames},
		{id: "readers", what: "readers with 4 KiB and priorities, behind writers", size: 3072, limit: mostWaiters, load: (*noise).readers},
		{id: "reader-gets", what: "JSON callers of Get, for 1,024 readers of 4 KiB", size: 300, limit: mostConnections, load: (*noise).readerGets},
		{id: "updates", what: "JSON callers of Update and RenewMany, on one lease", size: 300, limit: mostConnections, load: (*noise).updates},
		{id: "schedules", what: "JSON claims of jobs with rare schedules", size: 300, limit: mostConnections, load: (*noise).schedules},
		{id: "jobs", what: "readers of Jobs and /metrics, for 300 such jobs", size: 300, limit: mostConnections, load: (*noise).jobs},
		{id: "redis-locks", what: "Redis connections that lock and unlock, with 4 KiB", size: 300, limit: mostConnections, load: (*noise).redisLocks},
		{id: "redis-scripts", what: "Redis connections whose scripts run to their limits", size: 300, limit: mostConnections, load: (*noise).redisScripts},
	}
}

// shrunkRenewalLimit leaves the nodes their default, unless the run is shrunk.
func shrunkRenewalLimit(o options) []string {
	if o.shrink == 1 {
		return nil
	}
	return []string{"--max-renewals", strconv.Itoa(300_000 / o.shrink)}
}

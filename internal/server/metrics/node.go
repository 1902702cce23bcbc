package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
)

// nodeCollector reads the node's status at each scrape.
type nodeCollector struct {
	source  Source
	version string
	foreign *atomic.Uint64
}

// Describe sends nothing, which lets the series follow the members.
func (nodeCollector) Describe(chan<- *prometheus.Desc) {}

func (c nodeCollector) Collect(out chan<- prometheus.Metric) {
	s, view, stats := sink(out), c.source.View(), c.source.Stats()
	s.gauge("build_info", "Always 1.", 1, "version", c.version)
	s.health(view.Status)
	s.members(view.Status)
	s.work(view.Counters)
	s.counter("messages_dropped_total", "Malformed or foreign messages that the core dropped.", view.Dropped)

	calls := stats.Calls
	s.usage("leases", view.Usage.Leases, stats.Limits.Leases)
	s.usage("cooldowns", view.Usage.Cooldowns, stats.Limits.Cooldowns)
	s.usage("jobs", view.Usage.Jobs, stats.Limits.Jobs)
	s.usage("waiters", view.Usage.Waiters, stats.Limits.Waiters)
	s.usage("renewals", int(view.Usage.Renewals/lease.OnePerSecond), int(stats.Limits.Renewals/lease.OnePerSecond))
	s.usage("in_flight", view.Usage.InFlight, stats.Limits.InFlight)
	s.usage("watchers", stats.Watchers, stats.MaxWatchers)
	s.gauge("leases", "Leases that are held, over all ranges.", float64(view.Usage.Leases))
	s.counter("calls_forwarded_total", "Calls sent on to a leader on another node.", calls.Forwarded)
	s.counter("calls_exhausted_total", "Calls refused at a limit.", s.admission(c.source.Gate())+view.Counters.Exhausted)
	s.counter("calls_leaderless_total", "Calls refused because no leader was found in time.", calls.Leaderless)
	s.counter("requests_denied_total", "Requests turned away for a missing or unknown key, or a foreign Host or Origin.", stats.Unauthenticated+c.foreign.Load())
	s.counter("watch_resets_total", "Times that a watcher was given the present state afresh.", stats.WatchResets)

	disk := stats.Disk
	s.counter("disk_writes_total", "Synced writes to the data directory.", disk.Writes)
	s.send(prometheus.CounterValue, "disk_write_seconds_total", "Time spent in synced writes.", disk.Total.Seconds())
	s.gauge("disk_slowest_write_seconds", "The slowest synced write of the last five to ten minutes.", disk.Slowest.Seconds())
}

// admission returns how many calls have been shed in all.
func (s sink) admission(gate *admission.Gate) (total uint64) {
	for _, r := range []admission.Resource{admission.Calls, admission.Requests, admission.Streams, admission.Memory} {
		used, limit := gate.Usage(r)
		s.usage(r.String(), used, limit)
	}
	s.gauge("renewals_behind", "1 while renewals take so long that new leases are refused.", one(gate.Behind(time.Now())))
	desc := prometheus.NewDesc("tenure_shed_total", "Calls refused for load, by the caller's key and what was short.", []string{"key", "resource"}, nil)
	for _, shed := range gate.Shed() {
		s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(shed.Count), shed.Key, shed.Resource.String())
		total += shed.Count
	}
	return total
}

func (s sink) health(view *node.Status) {
	var led, leaderless float64
	for _, leader := range view.Leaders {
		led, leaderless = led+one(leader == view.Self), leaderless+one(leader == 0)
	}
	s.gauge("ready", "1 if /readyz answers 200.", one(view.Own.Problem == ""))
	s.gauge("clock_fault", "1 while the node has failed closed.", one(view.Own.ClockFault != ""))
	s.gauge("ranges", "Ranges in the cluster.", float64(len(view.Leaders)))
	s.gauge("ranges_led", "Ranges that this node leads.", led)
	s.gauge("ranges_leaderless", "Ranges for which this node knows of no leader.", leaderless)
	s.gauge("leader_lease_seconds", "The least time left on this node's leader leases.", view.Own.LeaseLeft.Seconds())
	s.gauge("election_timeout_seconds", "This node's election timeout.", view.Own.ElectionTimeout.Seconds())
}

func (s sink) members(view *node.Status) {
	for _, m := range view.Members {
		if m.Leaving() {
			continue // Its successor may have its name.
		}
		s.gauge("member_up", "1 if this node has heard from the member lately.", one(m.Reachable), "member", m.Name)
		s.gauge("member_lag_entries", "Log entries that the member has yet to apply.", float64(m.Lag), "member", m.Name)
		if c := m.Clock; c != nil && m.Reachable {
			s.gauge("member_clock_offset_seconds", "The member's wall clock minus this node's.", c.Offset.Seconds(), "member", m.Name)
			s.gauge("member_clock_rate_error_ratio", "How much faster the member's elapsed clock certainly runs.", c.RateError, "member", m.Name)
			s.gauge("member_round_trip_seconds", "The last round trip to the member.", c.RoundTrip.Seconds(), "member", m.Name)
		}
	}
}

func (s sink) work(c replica.Counters) {
	s.counter("grants_total", "Leases granted.", c.Grants)
	s.counter("hand_offs_total", "Grants to a waiter.", c.HandOffs)
	s.counter("releases_total", "Leases released.", c.Releases)
	s.counter("expiries_total", "Leases that expired.", c.Expiries)
	s.counter("revocations_total", "Leases revoked.", c.Revocations)
	s.counter("memory_renewals_total", "Renewals made in the leader's memory.", c.MemoryRenewals)
	s.counter("logged_renewals_total", "Renewals made through the log.", c.LoggedRenewals)
	s.counter("late_renewals_total", "Renewals that came after their lease's expiry had been decided.", c.LateRenewals)
	s.counter("lease_reads_total", "Answers given under the leader lease.", c.LeaseReads)
	s.counter("index_reads_total", "Answers confirmed by a round trip to a majority.", c.IndexReads)
	s.counter("index_rounds_total", "Round trips made to confirm answers.", c.IndexRounds)
	s.counter("stale_reads_total", "Reads of this node's own copy.", c.StaleReads)
	s.counter("entries_applied_total", "Log entries applied.", c.EntriesApplied)
	s.counter("campaigns_total", "Elections that this node began.", c.Campaigns)
	s.counter("takeovers_total", "Times that this node began to lead a range.", c.Takeovers)
	s.counter("transfers_total", "Times that this node began to hand a range over.", c.Transfers)
	s.counter("membership_changes_total", "Changes that this node made to a range's members.", c.MembershipChanges)
	s.counter("snapshots_saved_total", "Snapshots written to this node's disk.", c.SnapshotsSaved)
	s.counter("snapshots_sent_total", "Snapshots sent to a peer.", c.SnapshotsSent)
	s.counter("snapshots_installed_total", "Snapshots taken from a peer.", c.SnapshotsInstalled)
}

// sink takes one scrape's samples. A label is a name and a value.
type sink chan<- prometheus.Metric

func (s sink) send(kind prometheus.ValueType, name, help string, value float64, label ...string) {
	names, values := label[:len(label)/2], label[len(label)/2:]
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("tenure_"+name, help, names, nil), kind, value, values...)
}

func (s sink) gauge(name, help string, value float64, label ...string) {
	s.send(prometheus.GaugeValue, name, help, value, label...)
}

func (s sink) counter(name, help string, value uint64) {
	s.send(prometheus.CounterValue, name, help, float64(value))
}

func (s sink) usage(resource string, used, limit int) {
	s.gauge("usage", "How much of a limited resource is in use.", float64(used), "resource", resource)
	s.gauge("limit", "The limit on a resource.", float64(limit), "resource", resource)
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

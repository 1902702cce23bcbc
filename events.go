package tenure

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/tenure-lease/tenure/internal/client/callback"
)

// LeaseEventKind is what a [LeaseEvent] reports. Later releases may add kinds.
type LeaseEventKind string

const (
	// LeaseGranted reports a grant. Latency is how long the claim waited for it.
	LeaseGranted LeaseEventKind = "granted"
	// LeaseRenewed reports a renewal. Latency is its round trip.
	LeaseRenewed LeaseEventKind = "renewed"
	// LeaseRetried says that an acquire, a renewal or a release has failed or gone
	// unanswered, and is to be tried again. Err says which, and why.
	LeaseRetried LeaseEventKind = "retried"
	// LeaseAskedToYield says that a claim of higher priority has begun to wait.
	LeaseAskedToYield LeaseEventKind = "asked_to_yield"
	// LeaseLost reports a loss. Err is a [*LostError].
	LeaseLost LeaseEventKind = "lost"
	// LeaseReleased reports the release of a lease that was not lost, so each grant
	// is followed by one of the two. Latency is how long it took, and Err is what
	// Release returned.
	LeaseReleased LeaseEventKind = "released"
)

// LeaseEvent is something that has happened to one of the client's own claims.
type LeaseEvent struct {
	Kind LeaseEventKind
	Name string
	// Token is zero before the grant.
	Token   Token
	Latency time.Duration
	// Held is how long the tenure lasted, with LeaseLost and LeaseReleased.
	Held time.Duration
	Err  error
}

// routine reports whether a client with many leases has very many such events.
func (e LeaseEvent) routine() bool { return e.Kind == LeaseRenewed || e.Kind == LeaseRetried }

// observers are those who hear what a client does. Each has a queue to itself, so
// that one which is stuck holds up no lease, and no other.
type observers struct {
	logger              *slog.Logger
	onEvent             func(LeaseEvent)
	onOutage, onWarning func(error)

	logs, events, outages, warnings callback.Queue
}

func newObservers(cfg Config) *observers {
	o := &observers{logger: cfg.Logger, onEvent: cfg.OnEvent, onOutage: cfg.OnOutage, onWarning: cfg.OnWarning}
	o.logs.Name, o.events.Name, o.outages.Name, o.warnings.Name = "Logger", "OnEvent", "OnOutage", "OnWarning"
	o.logs.Report, o.events.Report, o.outages.Report, o.warnings.Report = o.warn, o.warn, o.warn, o.logWarning
	return o
}

// wantEvents spares a client that nobody observes the making of them.
func (o *observers) wantEvents() bool { return o.onEvent != nil || o.logger != nil }

func (o *observers) tell(e LeaseEvent) {
	if o.onEvent != nil {
		o.events.Add(func() { o.onEvent(e) }, e.routine())
	}
	if o.logger != nil {
		at := time.Now()
		o.logs.Add(func() { o.logEvent(at, e) }, e.routine())
	}
}

func (o *observers) logEvent(at time.Time, e LeaseEvent) {
	level := slog.LevelInfo
	if e.routine() {
		level = slog.LevelDebug
	} else if e.Err != nil {
		level = slog.LevelWarn
	}
	if !o.logger.Enabled(context.Background(), level) {
		return
	}
	record := slog.NewRecord(at, level, "lease "+string(e.Kind), 0)
	record.AddAttrs(slog.String("name", e.Name), slog.Int64("token", e.Token))
	if e.Latency != 0 {
		record.AddAttrs(slog.Duration("latency", e.Latency))
	}
	if e.Held != 0 {
		record.AddAttrs(slog.Duration("held", e.Held))
	}
	if e.Err != nil {
		record.AddAttrs(slog.Any("error", e.Err))
	}
	_ = o.logger.Handler().Handle(context.Background(), record) // As slog.Logger ignores it.
}

func (o *observers) outage(err error) {
	if o.onOutage != nil {
		o.outages.Add(func() { o.onOutage(err) }, false)
	}
	switch {
	case o.logger == nil:
	case err != nil:
		o.logs.Add(func() { o.logger.Warn("tenure outage", "error", err) }, false)
	default:
		o.logs.Add(func() { o.logger.Info("tenure outage over") }, false)
	}
}

func (o *observers) warn(err error) {
	if o.onWarning == nil {
		o.logWarning(err)
		return
	}
	o.warnings.Add(func() { o.onWarning(err) }, false)
}

func (o *observers) logWarning(err error) {
	o.logs.Add(func() { cmp.Or(o.logger, slog.Default()).Warn("tenure client", "error", err) }, false)
}

func (o *observers) flush(limit time.Duration) {
	deadline := time.Now().Add(limit)
	for _, q := range []*callback.Queue{&o.events, &o.outages, &o.warnings, &o.logs} {
		q.Flush(deadline)
	}
}

// tell reports an event of the lease.
func (l *Lease) tell(e LeaseEvent) {
	if o := l.client.observers; o.wantEvents() {
		e.Name, e.Token = l.name, l.token
		o.tell(e)
	}
}

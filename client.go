// Package tenure is the Go client of the Tenure lease service.
package tenure

import (
	"context"
	"crypto/tls"
	"errors"
	"time"
)

// Config says how to reach a cluster, and how cautious to be.
type Config struct {
	// Endpoints are host:port pairs or URLs. The default is 127.0.0.1:7420.
	Endpoints []string
	// TLS, if set, turns TLS on for endpoints that have no scheme.
	TLS *tls.Config
	// Key is an access key.
	Key string
	// GuardBand is taken off each TTL. The default is 5% of the TTL.
	GuardBand time.Duration
	// OnOutage, if set, is told why as soon as no server can be reached, and is
	// called with nil when one can be again.
	OnOutage func(err error)
}

// Outcome is how a tenure went.
type Outcome struct {
	// Note is kept in the name's history. It may be 256 bytes long.
	Note string
	// Failed means that the claim's cooldown is not started.
	Failed bool
}

// Consistency says how fresh a read must be.
type Consistency int

// The kinds of read.
const (
	ReadLease Consistency = iota + 1
	ReadIndex
	ReadStale
)

// The declarations below fix the API; their bodies are not written yet.

type Client struct{}
type Lease struct{}

func New(cfg Config) (*Client, error) { return nil, errors.ErrUnsupported }
func (c *Client) Close() error        { return nil }
func (c *Client) Acquire(ctx context.Context, claim Claim) (*Lease, error) {
	return nil, errors.ErrUnsupported
}
func (c *Client) TryAcquire(ctx context.Context, claim Claim) (*Lease, error) {
	return nil, errors.ErrUnsupported
}
func (c *Client) Hold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	return errors.ErrUnsupported
}
func (c *Client) TryHold(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	return errors.ErrUnsupported
}
func (c *Client) Lead(ctx context.Context, claim Claim, work func(context.Context, *Lease) error) error {
	return errors.ErrUnsupported
}
func (c *Client) Get(ctx context.Context, name string, consistency ...Consistency) (Status, error) {
	return Status{}, errors.ErrUnsupported
}
func (c *Client) Check(ctx context.Context, name string, token Token, consistency ...Consistency) error {
	return errors.ErrUnsupported
}
func (l *Lease) Name() string                                           { return "" }
func (l *Lease) Holder() string                                         { return "" }
func (l *Lease) Token() Token                                           { return 0 }
func (l *Lease) Context() context.Context                               { return context.Background() }
func (l *Lease) Remaining() time.Duration                               { return 0 }
func (l *Lease) DeadlineMoved() <-chan struct{}                         { return nil }
func (l *Lease) Release(ctx context.Context) error                      { return errors.ErrUnsupported }
func (l *Lease) ReleaseWith(ctx context.Context, outcome Outcome) error { return errors.ErrUnsupported }
func (l *Lease) Abandon()                                               {}

package tenure

import (
	"context"
	"iter"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// EventKind is what an [Event] reports. Later releases may add kinds.
type EventKind string

const (
	// EventPresent is part of the present state, with which a watch begins. A
	// watched name that is free has no Lease, and one that readers hold has an event for each.
	EventPresent EventKind = "present"
	// EventSynced says that the present state is complete, and changes follow.
	EventSynced EventKind = "synced"
	// EventAcquired reports a grant.
	EventAcquired EventKind = "acquired"
	// EventRevoked says that a lease can no longer be renewed. It is still held.
	EventRevoked EventKind = "revoked"
	// EventUpdated says that a lease has a new value or TTL.
	EventUpdated EventKind = "updated"
	// EventLeft says that the reader in Lease has ended, and that others still hold
	// the name. The last one's end is EventVacant.
	EventLeft EventKind = "left"
	// EventVacant says that a name is free.
	EventVacant EventKind = "vacant"
	// EventReset says that changes may have been missed. Forget what you know:
	// the present state follows afresh.
	EventReset EventKind = "reset"
)

// Event is one step of a watch.
type Event struct {
	Kind EventKind
	Name string
	// Lease is nil unless the name is held.
	Lease *Info
	// End is why a name became vacant, or a reader left: "released", "expired", "revoked" or "forced".
	End string
}

// Watch yields the state of a name and its slots, and then each change, until
// ctx ends. If it has not begun within 10 seconds it yields [ErrUnavailable];
// from then on it outlasts any outage. An error, ctx's included, is the last
// thing yielded.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[Event, error] {
	return c.watch(ctx, &tenurev1.WatchRequest{Name: name}, invalid(valid.Name(name)))
}

// WatchPrefix is like [Client.Watch], for every name that begins with prefix.
func (c *Client) WatchPrefix(ctx context.Context, prefix string) iter.Seq2[Event, error] {
	return c.watch(ctx, &tenurev1.WatchRequest{Prefix: prefix}, invalid(valid.Prefix(prefix)))
}

func (c *Client) watch(ctx context.Context, req *tenurev1.WatchRequest, fault error) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if fault != nil {
			yield(Event{}, fault)
			return
		}
		ctx, cancel := c.whileOpen(ctx)
		defer cancel()
		for msg, err := range rpc.Watch(ctx, c.rpc, req) {
			if err != nil {
				yield(Event{}, c.callError(ctx, err))
				return
			}
			event := Event{Kind: EventKind(msg.Kind.String()), Name: msg.Name, End: msg.End}
			if event.Kind != EventVacant {
				event.Lease = optionalInfo(msg.Lease)
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}

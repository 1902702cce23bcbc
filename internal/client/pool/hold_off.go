package pool

import (
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// HoldOffError warns, in the server's words, that a claim is waiting for a
// restored cluster to grant again.
type HoldOffError string

func (e HoldOffError) Error() string { return string(e) }

// HoldOffIn returns how much longer a restored cluster grants nothing, if that
// is why a single call failed, and otherwise zero.
func HoldOffIn(err error) time.Duration { return RefusalIn(err).GetHoldOff().AsDuration() }

// RefusalIn returns the refusal that a node has attached to err, or nil.
func RefusalIn(err error) *tenurev1.Refusal {
	refused, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range refused.Details() {
		value, _ := detail.Value() // One that cannot be read is no refusal.
		if r, ok := value.(*tenurev1.Refusal); ok {
			return r
		}
	}
	return nil
}

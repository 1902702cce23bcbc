package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// LossReason is why a lease was lost. Later releases may add reasons.
type LossReason string

const (
	// LostRevoked means that somebody revoked the lease.
	LostRevoked LossReason = "revoked"
	// LostExpired means that the lease ran out before it was renewed, as after a
	// pause of this process, or that the server no longer has it and does not say why.
	LostExpired LossReason = "expired"
	// LostNoServer means that renewals were tried, and no server accepted one in time.
	LostNoServer LossReason = "no_server"
	// LostClosed means that the client was closed.
	LostClosed LossReason = "closed"
	// LostAbandoned means that [Lease.Abandon] was called.
	LostAbandoned LossReason = "abandoned"
	// LostMaxHold means that the claim's MaxHold ran out.
	LostMaxHold LossReason = "max_hold"
)

var lossWords = map[LossReason]string{
	LostExpired:   "it ran out before it could be renewed",
	LostNoServer:  "no renewal succeeded in time",
	LostClosed:    "its client was closed",
	LostAbandoned: "it was abandoned",
	LostMaxHold:   "it was held for as long as its claim allows",
}

// LostError is the detail of an [ErrLost].
type LostError struct {
	Name   string
	Token  Token
	Reason LossReason
	// Revocation is set with [LostRevoked].
	Revocation Revocation

	// message, if set, takes the place of the reason's own words.
	message string
}

func (e *LostError) Error() string {
	if e.Reason != LostRevoked || e.message != "" {
		return cmp.Or(e.message, "lease lost: "+lossWords[e.Reason])
	}
	words := "lease lost: it was revoked"
	if e.Revocation.By != "" {
		words += fmt.Sprintf(" by %q", e.Revocation.By)
	}
	if e.Revocation.Reason != "" {
		words += fmt.Sprintf(": %q", e.Revocation.Reason)
	}
	return words
}

// Unwrap returns [ErrLost].
func (e *LostError) Unwrap() error { return ErrLost }

// notCurrent is the loss of which a server has told, in its message if there is one.
func notCurrent(name string, token Token, revocation *tenurev1.Revocation, message string) *LostError {
	if revocation != nil {
		return &LostError{Name: name, Token: token, Reason: LostRevoked, Revocation: revocationOf(revocation), message: message}
	}
	return &LostError{Name: name, Token: token, Reason: LostExpired, message: cmp.Or(message, "lease lost: it expired, or it was revoked, or ended by another")}
}

// aboutLease fills in which lease err is about, if it is a server's refusal of a token.
func aboutLease(err error, name string, token Token) error {
	if lost, ok := errors.AsType[*LostError](err); ok {
		lost.Name, lost.Token = name, token
	}
	return err
}

// Err returns a [*LostError] once the lease has been lost, and otherwise nil.
func (l *Lease) Err() error {
	l.lock()
	defer l.unlock()
	if l.loss != nil {
		return l.loss
	}
	if lost, ok := errors.AsType[*LostError](l.outcome); ok {
		return lost // Only the release found out.
	}
	return nil
}

// lose gives the reason, if the core has just been lost.
func (l *Lease) lose(reason LossReason) {
	if !l.ended && l.core.Phase() == holder.Lost {
		l.end(&LostError{Name: l.name, Token: l.token, Reason: reason})
	}
}

// refuse is lose, for a server's word that the lease is not current.
func (l *Lease) refuse(revocation *tenurev1.Revocation) {
	if !l.ended && l.core.Phase() == holder.Lost {
		l.end(notCurrent(l.name, l.token, revocation, ""))
	}
}

// end ends the lease's contexts. loss is nil for a release.
func (l *Lease) end(loss *LostError) {
	if l.ended, l.loss = true, loss; loss != nil {
		if l.outcome = loss; l.client.observers.wantEvents() {
			l.tell(LeaseEvent{Kind: LeaseLost, Held: l.client.now().Sub(l.granted), Err: loss})
		}
	}
	if w := l.watchers; w != nil {
		if w.cancel != nil {
			w.cancel(l.cause())
		}
		l.stopWorkIfDue()
	}
}

// cause is ErrLost itself and not the LostError, since programs compare it with ==.
func (l *Lease) cause() error {
	if l.loss != nil {
		return ErrLost
	}
	return context.Canceled
}

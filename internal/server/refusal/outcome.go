package refusal

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// ForOutcome returns the code that stands for an outcome of the core.
func ForOutcome(outcome lease.Outcome) Code {
	switch outcome {
	case lease.OK:
		return OK
	case lease.Held, lease.Outdated, lease.StillRunning, lease.Changed:
		return Aborted
	case lease.InCooldown, lease.Settled:
		return AlreadyExists
	case lease.NotCurrent, lease.Revoked, lease.Rejected, lease.Spent:
		return FailedPrecondition
	case lease.TermsChanged, replica.Unsuited:
		return InvalidArgument
	case replica.NeedsUpgrade:
		return Unimplemented
	case lease.Denied, lease.OtherKind:
		return PermissionDenied
	case replica.Exhausted:
		return ResourceExhausted
	case replica.Cancelled:
		return Canceled
	default:
		return Unavailable
	}
}

// ForReply puts into words a reply whose outcome is not OK.
func ForReply(request replica.Request, r *replica.Reply) error {
	code, name := ForOutcome(r.Outcome), request.Subject()
	switch r.Outcome {
	case lease.Held:
		return held(request.(*replica.Acquire), r)
	case lease.InCooldown:
		refusal := newf(code, "%s is in cooldown until %s, after the tenure of %q",
			name, r.Cooldown.Until.Time().UTC().Format(time.RFC3339), r.Cooldown.Holder)
		refusal.Cooldown = r.Cooldown
		return refusal
	case lease.Settled:
		return settled(name, r.Settlement)
	case lease.StillRunning:
		refusal := newf(code, "%s is being run by %q with token %d: forget it once that has ended", name, r.Lease.Holder(), r.Lease.Token)
		refusal.Held = r.LeaseStatus
		return refusal
	case lease.Outdated:
		refusal := newf(code, "revision is %d, and %s has had the update of revision %d: this one was not applied",
			request.(*replica.Update).Revision, name, r.Lease.Extras().Revision)
		refusal.Held = r.LeaseStatus
		return refusal
	case lease.NotCurrent:
		if r.Revocation != nil {
			return revoked(name, tokenOf(request), r.Revocation)
		}
		refusal := newf(code, "token %d does not hold %s: its tenure has ended, or never began", tokenOf(request), name)
		refusal.Cooldown, refusal.Recorded = r.Cooldown, r.Recorded // A late release may still count.
		return refusal
	case lease.Changed:
		return &Error{Code: code, Message: name + " has changed since it was read", Held: r.LeaseStatus}
	case lease.OtherKind:
		if r.Lease.Redis {
			return newf(code, "%s is a Redis lock: only a Redis command can extend or change it", name)
		}
		return newf(code, "%s is held by %q through Tenure's own API: only that holder can renew or release it", name, r.Lease.Holder())
	case lease.Spent:
		if _, isSwap := request.(*replica.Swap); isSwap {
			return newf(code, "the lock on %s was taken or extended, but ended while the leader changed", name)
		}
		return newf(code, "this requestId for %s has been released or withdrawn: give each attempt to get a lease a new one", name)
	case lease.TermsChanged:
		return newf(code, "%s differs from that of the claim for %s that has this requestId: repeat a request unchanged, or give it a new requestId", r.Reason, name)
	case lease.Revoked:
		return revoked(r.Lease.Name(), r.Lease.Token, r.Lease.Revocation())
	case lease.Denied:
		return newf(code, "%s was acquired with another key: use that one, or an admin key", name)
	case lease.HoldingOff:
		left := max(r.HoldOff, 1) // It may have run out since the claim was judged.
		refusal := newf(code, "the cluster was restored, and grants nothing for another %v", (left + time.Second - 1).Truncate(time.Second))
		refusal.HoldOff = left
		return refusal
	case replica.ClockUnsafe:
		return newf(code, "the leader does not trust its clock: %s", r.Reason)
	case replica.Cancelled:
		return newf(code, "the call was cancelled")
	default:
		return newf(code, "%s", r.Reason)
	}
}

func settled(name string, s *lease.Settlement) *Error {
	var why string
	switch s.Why {
	case lease.Done:
		why = "has been done by"
	case lease.UsedUp:
		why = "has used up its retries, the last by"
	case lease.Superseded:
		why = "has been superseded by the one for " + s.By.ScheduledAt.Time().UTC().Format(time.RFC3339) + ", by"
	}
	refusal := newf(AlreadyExists, "the run of %s for %s %s %q", name, s.At.Time().UTC().Format(time.RFC3339), why, s.By.Holder)
	refusal.Settlement = s
	return refusal
}

func revoked(name string, token lease.Token, r *lease.Revocation) *Error {
	refusal := newf(FailedPrecondition, "%s was revoked from token %d by %q: %q", name, token, r.By, r.Reason)
	refusal.Revocation = r
	return refusal
}

func tokenOf(r replica.Request) lease.Token {
	switch r := r.(type) {
	case *replica.Renew:
		return r.Token
	case *replica.Update:
		return r.Token
	case *replica.Check:
		return r.Token
	case *replica.Release:
		return r.Token
	case *replica.Revoke:
		return r.Token
	default:
		return 0
	}
}

func held(c *replica.Acquire, r *replica.Reply) *Error {
	var refusal *Error
	switch l := r.Lease; {
	case r.Reason != "":
		refusal = newf(Aborted, "%s takes no new reader: %s", c.Name, r.Reason)
	case l == nil:
		refusal = newf(Aborted, "%s is promised to an earlier waiter", c.Name)
	case c.Slots > 0:
		refusal = newf(Aborted, "all %d slots of %s are held, the last by %q with token %d", c.Slots, c.Name, l.Holder(), l.Token)
	case l.Shared() && c.Shared:
		refusal = newf(Aborted, "%s takes no new reader: it has %d, which is the limit", c.Name, valid.MaxReaders)
	case l.Shared():
		refusal = newf(Aborted, "%s is held by readers, the oldest %q with token %d", c.Name, l.Holder(), l.Token)
	default:
		refusal = newf(Aborted, "%s is held by %q with token %d", c.Name, l.Holder(), l.Token)
	}
	refusal.Held = r.LeaseStatus
	return refusal
}

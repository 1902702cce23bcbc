package route

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

const (
	// maxWait keeps the core's arithmetic on instants far from overflow.
	maxWait = 10 * 365 * 24 * time.Hour
	// MaxPageSize is the most leases or tenures in one reply.
	MaxPageSize = 1000
)

// check says what is wrong with a call, if anything. The core trusts its input,
// and a logged command that panics does so on every node, so no call may go
// round this.
func check(c *replica.Call) error {
	if replica.ConsistencyOf(c.Request) > replica.Stale {
		return errors.New("consistency is unknown: give lease, index or stale")
	}
	switch r := c.Request.(type) {
	case *replica.Acquire:
		return cmp.Or(valid.ClaimName(r.Name), checkTTL(r.TTL), valid.Label("holder", r.Holder), valid.Value(r.Value),
			valid.Label("requestId", r.RequestID), valid.Slots(r.Slots), valid.Shared(r.Shared, r.Slots, 0),
			checkWait("wait", r.Wait), checkWait("waited", r.Waited))
	case *replica.Update:
		return checkUpdate(r)
	case *replica.Renew:
		return cmp.Or(valid.Name(r.Name), valid.Token(int64(r.Token)))
	case *replica.Check:
		return cmp.Or(valid.Name(r.Name), valid.Token(int64(r.Token)))
	case *replica.RenewMany:
		return checkRenewals(r.Renewals)
	case *replica.Release:
		return checkRelease(r)
	case *replica.Swap:
		return checkSwap(r)
	case *replica.Revoke:
		return cmp.Or(valid.Name(r.Name), valid.Token(int64(r.Token)), checkReason(r.Reason), valid.Label("by", r.By))
	case *replica.Reset, *replica.ForgetJob:
		return valid.ClaimName(r.Subject())
	case *replica.Jobs:
		if r.Name != "" {
			return valid.ClaimName(r.Name)
		}
		return cmp.Or(checkLimit(r.Limit), valid.Prefix(r.Prefix))
	case *replica.Get, *replica.History:
		return valid.Name(r.Subject())
	case *replica.List:
		return cmp.Or(checkLimit(r.Limit), valid.Prefix(r.Prefix))
	case *replica.Poll:
		if r.Name != "" {
			return cmp.Or(valid.Name(r.Name), checkWait("wait", r.Wait))
		}
		return cmp.Or(valid.Prefix(r.Prefix), checkWait("wait", r.Wait))
	case *replica.Register:
		if r.Change == nil || c.Range != 0 {
			return errors.New("a change to the registry is empty, or is not for range 0")
		}
		return nil
	case *replica.ShortenHoldOff:
		return checkWait("within", r.Within)
	default:
		return ErrUnknownCall
	}
}

// ErrUnknownCall refuses a kind of call that this node does not know.
var ErrUnknownCall = errors.New("the kind of call is unknown: the server may be older than its caller")

func checkLimit(limit int) error {
	if limit < 1 || limit > MaxPageSize {
		return errors.New("the query is missing, or has no limit")
	}
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl == 0 {
		return errors.New("ttl is missing or zero: give 100ms to 30 days, such as 10s")
	}
	return valid.TTL(ttl)
}

func checkWait(field string, d time.Duration) error {
	if d < 0 || d > maxWait {
		return fmt.Errorf("%s is %v: give 0 to 10 years, such as 30s", field, d)
	}
	return nil
}

func checkUpdate(u *replica.Update) error {
	err := cmp.Or(valid.Name(u.Name), valid.Token(int64(u.Token)), valid.Value(u.Value))
	switch {
	case err != nil:
		return err
	case u.Revision > valid.MaxToken:
		return fmt.Errorf("revision is %d: give 1 to 2^53-1, or leave it out", int64(u.Revision))
	case u.TTL != 0:
		return valid.TTL(u.TTL)
	default:
		return nil
	}
}

func checkSwap(s *replica.Swap) error {
	switch {
	case s.RequestID == "" || s.Expected.Token < 0 || s.Expected.Token > valid.MaxToken || s.Expected.Revision > valid.MaxToken:
		return errors.New("a swap has no request id, or expects what cannot be")
	case s.TTL < 0 || s.TTL > valid.MaxTTL || s.TTL == 0 && !s.Delete && s.Expected.Token == 0:
		return fmt.Errorf("the expiry is %v: give 1ms to 30 days", s.TTL)
	default:
		return cmp.Or(valid.ClaimName(s.Name), valid.Label("holder", s.Holder), valid.Value(s.Value), valid.Label("requestId", s.RequestID))
	}
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return errors.New("reason is empty: say why, for the lease's history")
	}
	return valid.Label("reason", reason)
}

func checkRenewals(renewals []replica.Renewal) error {
	if n := len(renewals); n == 0 || n > valid.MaxRenewMany {
		return fmt.Errorf("there are %d names: give 1 to %d", n, valid.MaxRenewMany)
	}
	for _, r := range renewals {
		if err := cmp.Or(valid.Name(r.Name), valid.Token(int64(r.Token))); err != nil {
			return err
		}
	}
	return nil
}

func checkRelease(c *replica.Release) error {
	err := cmp.Or(valid.Name(c.Name), valid.Label("requestId", c.RequestID), valid.Cooldown(c.Cooldown), valid.Label("note", c.Note))
	switch {
	case err != nil:
		return err
	case c.Work > lease.Failed:
		return errors.New("outcome is unknown: give succeeded or failed, or leave it out")
	case c.Cooldown > 0 && names.Base(c.Name) != c.Name:
		return fmt.Errorf("cooldown is given for the slot %q: slots have no cooldown, so leave it out", c.Name)
	case c.Token != 0:
		return valid.Token(int64(c.Token))
	case c.RequestID == "":
		return errors.New("token is missing: give the number that the grant returned, or the requestId that asked for it")
	default:
		return nil
	}
}

// checkVersion refuses a command that the cluster may not log yet. The leader
// checks too, but one that runs old code would ignore a field that it does not know.
func checkVersion(r replica.Request, view *node.Status) error {
	if view.Version >= version.Latest {
		return nil
	}
	if needs := versionFor(r); needs > max(view.Version, version.First) {
		return refusal.ForReply(r, new(view.Lacking(needs)))
	}
	return nil
}

func versionFor(r replica.Request) version.Number {
	switch r := r.(type) {
	case *replica.Jobs:
		return version.Second
	case *replica.Register:
		// A node may join a cluster that is too old to record what it knows.
		without := lease.Register(*r)
		without.JoinerKnows = 0
		return lease.Needs(&without)
	case *replica.Release:
		// The leader drops an outcome that it may not log. This node may only be behind it.
		without := lease.Release(*r)
		without.Work = 0
		return lease.Needs(&without)
	}
	if command := replica.CommandOf(r); command != nil {
		return lease.Needs(command)
	}
	return version.First
}

package wire

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

const (
	// maxWait keeps the core's arithmetic on instants far from overflow.
	maxWait = 10 * 365 * 24 * time.Hour
	// MaxPageSize is the most leases or tenures in one reply.
	MaxPageSize     = 1000
	defaultPageSize = 100
)

// Check says what is wrong with a call, if anything. The core trusts its input,
// and a logged command that panics does so on every node, so no call may go
// round this.
func Check(c *replica.Call) error {
	if c.Consistency > replica.Stale {
		return errors.New("consistency is unknown: give lease, index or stale")
	}
	switch c.Op {
	case replica.Acquire:
		return cmp.Or(valid.ClaimName(c.Name), checkTTL(c.TTL), valid.Label("holder", c.Holder), valid.Value(c.Value),
			valid.Label("requestId", c.RequestID), valid.Slots(c.Slots), checkWait("wait", c.Wait), checkWait("waited", c.Waited))
	case replica.Renew, replica.Check:
		return cmp.Or(valid.Name(c.Name), valid.Token(int64(c.Token)))
	case replica.RenewMany:
		return checkRenewals(c.Renewals)
	case replica.Release:
		return checkRelease(c)
	case replica.Revoke:
		return cmp.Or(valid.Name(c.Name), valid.Token(int64(c.Token)), checkReason(c.Note), valid.Label("by", c.Holder))
	case replica.Reset:
		return valid.ClaimName(c.Name)
	case replica.Get, replica.Recall:
		return valid.Name(c.Name)
	case replica.List, replica.Changes:
		return checkQuery(c)
	case replica.Register:
		if c.Change == nil || c.Range != 0 {
			return errors.New("a change to the registry is empty, or is not for range 0")
		}
		return nil
	default:
		return errors.New("the kind of call is unknown: the server may be older than its caller")
	}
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

func checkRelease(c *replica.Call) error {
	err := cmp.Or(valid.Name(c.Name), valid.Label("requestId", c.RequestID), valid.Cooldown(c.Cooldown), valid.Label("note", c.Note))
	switch {
	case err != nil:
		return err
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

func checkQuery(c *replica.Call) error {
	switch q := c.Query; {
	case q == nil || c.Op == replica.List && (q.Limit < 1 || q.Limit > MaxPageSize):
		return errors.New("the query is missing, or has no limit")
	case c.Name != "":
		return cmp.Or(valid.Name(c.Name), checkWait("wait", c.Wait))
	default:
		return cmp.Or(valid.Prefix(q.Prefix), checkWait("wait", c.Wait))
	}
}

// PageSize returns how many items a request asks for.
func PageSize(asked int32) (int, error) {
	if asked < 0 || asked > MaxPageSize {
		return 0, fmt.Errorf("pageSize is %d: give 1 to %d, or leave it out", asked, MaxPageSize)
	}
	return cmp.Or(int(asked), defaultPageSize), nil
}

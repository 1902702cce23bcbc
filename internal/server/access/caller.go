package access

import (
	"cmp"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Caller is who makes a call. Its key has no name where keys are not in use.
type Caller struct {
	registry.Key
	// Until is set if Hash is not that of the key's latest secret, and says when it stops being good.
	Until clock.Wall
	// Node says that the caller is a member of the cluster, acting for itself.
	Node bool
}

var (
	// Node is the caller of a node's own calls.
	Node   = &Caller{Key: registry.Key{Role: registry.Admin}, Node: true}
	anyone = &Caller{Key: registry.Key{Role: registry.Admin}}
)

// Permit refuses a call that the caller may not make, and otherwise records in
// it who makes it. The call must be well formed.
func (c *Caller) Permit(call *replica.Call) error {
	actor := lease.Actor{Key: c.Name, Admin: c.Role == registry.Admin}
	switch r := call.Request.(type) {
	case *replica.Acquire:
		r.Actor = actor
		return c.MayHold(r.Name)
	case *replica.Renew:
		r.Actor = actor
		return c.MayHold(r.Name)
	case *replica.Update:
		r.Actor = actor
		return c.MayHold(r.Name)
	case *replica.Release:
		r.Actor = actor
		return c.MayHold(r.Name)
	case *replica.Swap:
		r.Actor = actor
		return c.MayHold(r.Name)
	case *replica.RenewMany:
		r.Actor = actor
		for i := range r.Renewals {
			if err := c.MayHold(r.Renewals[i].Name); err != nil {
				return err
			}
		}
		return nil
	case *replica.Get, *replica.Check, *replica.History:
		return c.may(registry.Read, r.Subject())
	case *replica.List:
		return c.may(registry.Read, r.Prefix)
	case *replica.Jobs:
		return c.may(registry.Read, cmp.Or(r.Name, r.Prefix))
	case *replica.Poll:
		return c.may(registry.Read, cmp.Or(r.Name, r.Prefix))
	case *replica.Revoke:
		r.By = cmp.Or(c.Name, r.By)
		return c.may(registry.Admin, r.Name)
	case *replica.Reset, *replica.ForgetJob:
		return c.may(registry.Admin, r.Subject())
	default:
		return c.MayAdminister()
	}
}

// MayHold refuses a caller that may not acquire, renew or release a name.
func (c *Caller) MayHold(name string) error { return c.may(registry.Hold, name) }

// MayAdminister refuses a caller that may not act on the cluster as a whole. A
// key with prefixes may not, or it could make itself one without.
func (c *Caller) MayAdminister() error {
	if c.Role == registry.Admin && len(c.Prefixes) > 0 {
		return refusal.Newf(refusal.PermissionDenied, "the key %q is limited to some names: this call needs an admin key with no prefixes", c.Name)
	}
	return c.may(registry.Admin, "")
}

// Narrow returns the prefixes, none within another, of the names under prefix
// that the caller may read. It refuses if there are none.
func (c *Caller) Narrow(prefix string) (within []string, _ error) {
	if c.covers(prefix) {
		return []string{prefix}, nil
	}
	for _, own := range c.Prefixes {
		if strings.HasPrefix(own, prefix) {
			within = append(within, own)
		}
	}
	if within == nil {
		return nil, c.may(registry.Read, prefix)
	}
	return within, nil
}

func (c *Caller) may(role registry.Role, name string) error {
	switch {
	case rank(c.Role) < rank(role):
		return refusal.Newf(refusal.PermissionDenied, "the key %q has the role %s: this call needs %s", c.Name, c.Role, role)
	case !c.covers(name):
		return refusal.Newf(refusal.PermissionDenied, "the key %q is for names that start with one of %q, and %q does not", c.Name, c.Prefixes, name)
	default:
		return nil
	}
}

func (c *Caller) covers(name string) bool {
	for _, prefix := range c.Prefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return len(c.Prefixes) == 0
}

package sim

import (
	"cmp"
	"context"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// register is the resource that a name protects: a counter behind a fence.
type register struct {
	guard *fence.Guard
	value int64
}

// visit reads the claim's register, or with write set stores value in it. It
// does not ask whether the claim still holds: a paused process would not either.
func (c *claim) visit(write bool, value int64) (read int64, accepted bool) {
	name, token := c.state.Name(), int64(cmp.Or(c.fence, c.token()))
	r := c.registers[name]
	if r == nil {
		r = &register{guard: fence.New(0, func(int64) error { return nil })}
		c.registers[name] = r
	}
	accepted = nil == r.guard.Do(context.Background(), token, func() error {
		if write {
			r.value = value
		}
		value = r.value
		return nil
	})
	if !accepted {
		c.say("%s is fenced off from %s", c.label, name)
		c.reached["FencedOff"]++
	}
	c.history.Accesses = append(c.history.Accesses,
		check.Access{Name: name, Holder: c.label, Token: token, Write: write, Value: value, Accepted: accepted})
	return value, accepted
}

package lease

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Origin is what a range starts from, in a new or a restored cluster.
type Origin struct {
	// Registry is for range 0 alone.
	Registry *registry.Registry
	// MinToken is exceeded by every token that will be granted.
	MinToken Token
	// Version is zero in a new cluster. A restored one keeps its backup's,
	// since its keys may need that.
	Version version.Number
	// The rest is for a restore. Now is its wall time, from which the
	// cooldowns count, and Tenures is the size of the history put in the store.
	Now       clock.Wall
	HoldOff   time.Duration
	Cooldowns []Cooldown
	Jobs      []*Job
	Tenures   uint64
}

// NewTable returns a table with no leases.
func NewTable(o Origin) *Table {
	t := newTable()
	if o.Registry != nil {
		t.registry = o.Registry
	}
	t.lastToken, t.holdOff, t.tenures = o.MinToken, Time(o.HoldOff), o.Tenures
	t.version = max(t.version, o.Version)
	t.stamp = Stamp{HLC: o.Now, Wall: o.Now}
	for _, c := range o.Cooldowns {
		if c.Until > o.Now {
			c.until, c.released = calendar(c.Until.Sub(o.Now)), 0
			t.putCooldown(&c)
		}
	}
	for _, j := range o.Jobs {
		t.putJob(j)
	}
	return t
}

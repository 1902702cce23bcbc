package lease

import (
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/version"
)

// The rules here are of the commands that concern no one name.

func (t *Table) takeOver(c *Takeover) Result {
	// A takeover older than the longest marked TTL gives only deadlines that
	// have passed. One of those stays, so that a lease which it extended is
	// not extended again by the next.
	now, keep := t.stamp.Time, t.takeovers
	for len(keep) > 1 && keep[1].Add(MaxMarkedTTL) < now {
		keep = keep[1:]
	}
	t.takeovers = append(slices.Clone(keep), now)
	t.lastToken = max(t.lastToken, c.MinToken)
	return Result{}
}

func (t *Table) register(c *Register) Result {
	if c.Change == nil {
		return Result{Outcome: Rejected, Reason: "the change is empty"}
	}
	if knows := max(c.JoinerKnows, version.First); c.Change.Join != nil && knows < t.version {
		return Result{Outcome: Rejected, Reason: fmt.Sprintf(
			"the cluster is at version %d, and node %q knows only version %d: upgrade that node", t.version, c.Change.Join.Name, knows)}
	}
	next, err := t.registry.With(*c.Change)
	if err != nil {
		return Result{Outcome: Rejected, Reason: err.Error()}
	}
	t.registry = next
	return Result{}
}

func (t *Table) upgrade(c *Upgrade) Result {
	if c.Revision != t.registry.Revision {
		return Result{Outcome: Rejected, Reason: "the members may have changed since the upgrade was decided"}
	}
	t.version = max(t.version, c.To)
	return Result{}
}

func (t *Table) shortenHoldOff(c *ShortenHoldOff) Result {
	t.holdOff = min(t.holdOff, t.stamp.Time.Add(c.Within))
	return Result{}
}

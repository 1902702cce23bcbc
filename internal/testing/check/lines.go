package check

import "time"

// Wait is a claim's time in line, from when a server first said that it was there.
type Wait struct {
	Name, Holder string
	From, Until  time.Duration
	// Token is the one that it was granted, if any.
	Token    int64
	Priority int32
	Shared   bool
	// Dropped says that it ended with no grant, though the name was not in
	// cooldown and its client lived and still wanted it. Why says how.
	Dropped bool
	Why     string
}

// NoWaiterDropped checks that a live waiter outlasts every fault.
func (h *History) NoWaiterDropped() error {
	for _, w := range h.Waits {
		if w.Dropped {
			return broken("P8", w.Name, "%s waited from %v, and was dropped at %v: %s", w.Holder, w.From, w.Until, w.Why)
		}
	}
	return nil
}

// ServedInTurn checks the order in which the waits for a name were granted: none
// is passed by one of lower priority, or by an equal that came later, except that
// readers keep each other from nothing. It is for a line that no fault disturbed.
// margin is how long before a grant is heard of it may have been decided.
func (h *History) ServedInTurn(name string, margin time.Duration) error {
	for _, first := range h.Waits {
		for _, other := range h.Waits {
			if first.Name != name || other.Name != name || other.Token == 0 || other.Token >= first.Token || first.Shared && other.Shared {
				continue
			}
			if first.Priority == other.Priority && first.From < other.From || first.Priority > other.Priority && first.From < other.Until-margin {
				return broken("P8", name, "%s, of priority %d, had waited since %v, and was passed at %v by %s, of priority %d, who came at %v",
					first.Holder, first.Priority, first.From, other.Until, other.Holder, other.Priority, other.From)
			}
		}
	}
	return nil
}

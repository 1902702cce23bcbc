package check

import (
	"cmp"
	"slices"
)

// OneHolder checks P1: beliefs in different tenures of a name never overlap,
// unless both are readers'. A belief is excused from the moment that somebody
// tried to end it by force.
func (h *History) OneHolder() error {
	forced := h.firstAttempts(ForceRevoke)
	beliefs := slices.Clone(h.Beliefs)
	slices.SortFunc(beliefs, func(a, b Belief) int { return cmp.Compare(a.From, b.From) })
	type kind struct {
		name   string
		shared bool
	}
	longest := map[kind]Belief{}
	for _, b := range beliefs {
		if at, ok := forced[tenure{name: b.Name, token: b.Token}]; ok {
			b.Until = min(b.Until, at)
		}
		if b.Until <= b.From {
			continue
		}
		for _, shared := range [...]bool{false, true} {
			other, ok := longest[kind{b.Name, shared}]
			if ok && (!shared || !b.Shared) && b.From < other.Until && (b.Token != other.Token || b.Holder != other.Holder) {
				return broken("P1", b.Name, "%s believed in token %d from %v until %v, and %s in token %d from %v",
					other.Holder, other.Token, other.From, other.Until, b.Holder, b.Token, b.From)
			}
		}
		if own := (kind{b.Name, b.Shared}); b.Until > longest[own].Until {
			longest[own] = b
		}
	}
	return nil
}

// Fenced checks P3: a register refuses exactly the tokens below one that it has
// accepted, and so no update is lost.
func (h *History) Fenced() error {
	type register struct{ fence, value int64 }
	registers := map[string]register{}
	for _, a := range h.Accesses {
		r := registers[a.Name]
		switch {
		case a.Accepted && a.Token < r.fence:
			return broken("P3", a.Name, "%s was let in with token %d after %d", a.Holder, a.Token, r.fence)
		case !a.Accepted && a.Token >= r.fence:
			return broken("P3", a.Name, "%s was refused with token %d, though the newest was %d", a.Holder, a.Token, r.fence)
		case !a.Accepted:
			continue
		case a.Write && a.Value != r.value+1:
			return broken("P3", a.Name, "an update was lost: %s wrote %d over %d with token %d", a.Holder, a.Value, r.value, a.Token)
		case !a.Write && a.Value != r.value:
			return broken("P3", a.Name, "%s read %d where %d had been written", a.Holder, a.Value, r.value)
		}
		registers[a.Name] = register{fence: a.Token, value: a.Value}
	}
	return nil
}

package check

import (
	"cmp"
	"slices"
)

// UpdatesKept checks P12: once an answer has shown an update of a lease, no later
// call is shown what that replaced.
func (h *History) UpdatesKept() error {
	return h.eachName(func(name string, calls []Call) error {
		calls = slices.DeleteFunc(calls, func(c Call) bool { return !c.shows() || c.Edition == 0 })
		byEnd := slices.SortedFunc(slices.Values(calls), func(a, b Call) int { return cmp.Compare(a.End, b.End) })
		newest := map[int64]Call{}
		for _, c := range calls {
			for ; len(byEnd) > 0 && byEnd[0].End < c.Start; byEnd = byEnd[1:] {
				if done := byEnd[0]; done.Edition > newest[done.Token].Edition {
					newest[done.Token] = done
				}
			}
			if earlier := newest[c.Token]; c.Edition < earlier.Edition {
				return broken("P12", name, "%v showed edition %d, after %v had shown %d", c, c.Edition, earlier, earlier.Edition)
			}
		}
		return nil
	})
}

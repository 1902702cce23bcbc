package check

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// TokensRise checks P2: a token goes to one claim only, and no Acquire is given
// one below a token of its name that had been shown before it began.
func (h *History) TokensRise() error {
	began := h.firstAttempts(Acquire)
	return h.eachName(func(name string, calls []Call) error {
		holders, shown := map[int64]string{}, newestShown(calls)
		for _, c := range calls {
			if !c.shows() || c.Holder == "" {
				continue
			}
			if other, ok := holders[c.Token]; ok && other != c.Holder {
				return broken("P2", name, "token %d went to both %s and %s", c.Token, other, c.Holder)
			}
			holders[c.Token] = c.Holder
			since := c.Start
			if c.Shared { // A repeat gets its token again, though later readers have come.
				since = began[tenure{holder: c.Holder}]
			}
			if earlier := shown.before(since); c.Op == Acquire && c.Token < earlier.Token {
				return broken("P2", name, "%v came after %v", c, earlier)
			}
		}
		return nil
	})
}

// TokensFollowTime checks what --true-time adds to P2: a claim that begins after
// a grant of any name was acknowledged gets a greater token.
func (h *History) TokensFollowTime() error {
	grants := slices.DeleteFunc(slices.Clone(h.Calls), func(c Call) bool { return c.Op != Acquire || c.Outcome != OK })
	began, shown := h.firstAttempts(Acquire), newestShown(grants)
	for _, c := range grants {
		if earlier := shown.before(began[tenure{holder: c.Holder}]); c.Token <= earlier.Token {
			return broken("true time", c.Name, "%v came after %v", c, earlier)
		}
	}
	return nil
}

// records are the calls that showed a greater token than any before, by End.
type records []Call

func newestShown(calls []Call) (r records) {
	for _, c := range slices.SortedFunc(slices.Values(calls), func(a, b Call) int { return cmp.Compare(a.End, b.End) }) {
		if c.shows() && (len(r) == 0 || c.Token > r[len(r)-1].Token) {
			r = append(r, c)
		}
	}
	return r
}

// before returns the last record that was set before t, or a zero Call.
func (r records) before(t time.Duration) Call {
	if i := sort.Search(len(r), func(i int) bool { return r[i].End >= t }); i > 0 {
		return r[i-1]
	}
	return Call{}
}

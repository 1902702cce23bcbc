package check

import "time"

// promise is all that the service acknowledged about one tenure.
type promise struct {
	token  int64
	holder string
	shared bool
	// shownAt is when the tenure had certainly begun.
	shownAt time.Duration
	// by is the grant or renewal that reaches furthest, which is to until.
	by    Call
	until time.Duration
}

// NothingLost checks P4: after an acknowledged grant or renewal, no answer shows
// the tenure over until the TTL has passed, unless somebody tried to end it.
// A lost release or revocation is for Linearizable to find. drift is as for Judge.
func (h *History) NothingLost(drift float64) error {
	ended := h.firstAttempts(Release, ForceRevoke)
	return h.eachName(func(name string, calls []Call) error {
		for _, p := range promises(calls, drift) {
			for _, target := range [...]tenure{{name: name, token: p.token}, {holder: p.holder}} {
				if at, ok := ended[target]; ok {
					p.until = min(p.until, at)
				}
			}
			for _, c := range calls {
				if c.Start >= p.until {
					break
				}
				if c.End < p.until && p.overBy(c) {
					return broken("P4", name, "%v promised the lease until %v, but it was gone by %v", p.by, p.until, c)
				}
			}
		}
		return nil
	})
}

func promises(calls []Call, drift float64) (all []*promise) {
	byToken := map[int64]*promise{}
	for _, c := range calls {
		if !c.shows() {
			continue
		}
		p := byToken[c.Token]
		if p == nil {
			p = &promise{token: c.Token, shared: c.Shared, shownAt: c.End}
			byToken[c.Token], all = p, append(all, p)
		}
		p.shownAt = min(p.shownAt, c.End)
		if c.Holder != "" {
			p.holder = c.Holder
		}
		until := c.Start + time.Duration(float64(c.TTL)/(1+drift))
		if c.renews() && c.Outcome == OK && until > p.until {
			p.by, p.until = c, until
		}
	}
	return all
}

func (p *promise) overBy(c Call) bool {
	if c.shows() {
		return c.Token > p.token && (!c.Shared || !p.shared)
	}
	return c.Start > p.shownAt && (c.vacant() || c.Outcome == NotCurrent && c.Token == p.token)
}

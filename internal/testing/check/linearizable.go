package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit bounds Porcupine's search of one name, which can take exponential time.
const searchLimit = 5 * time.Minute

// Linearizable checks P5: for each name, the answers fit one order that
// respects real time.
//
// In the model a tenure may begin or end unseen at any moment. That is all that
// a call with an unknown outcome could have done, so none has to be guessed at.
// What it leaves open is checked apart: here that somebody had asked for each
// tenure, and by NothingLost that none ended too soon.
//
// Readers are independent of each other, so each is searched as if it had a name
// to itself. The name's own search sees only that some reader was there.
func (h *History) Linearizable() error {
	asked := h.firstAttempts(Acquire)
	return h.eachName(func(name string, calls []Call) error {
		for _, c := range calls {
			if at, ok := asked[tenure{holder: c.Holder}]; c.shows() && c.Holder != "" && (!ok || at > c.End) {
				return broken("P5", name, "%v shows %s, who had not asked or had been refused", c, c.Holder)
			}
		}
		byReader := map[int64][]Call{}
		for _, c := range calls {
			if c.Shared {
				c.Shared = false
				byReader[c.Token] = append(byReader[c.Token], c)
			}
		}
		for _, token := range slices.Sorted(maps.Keys(byReader)) {
			if err := inSomeOrder(name, byReader[token]); err != nil {
				return err
			}
		}
		return inSomeOrder(name, slices.DeleteFunc(calls, func(c Call) bool { return c.Shared && !c.shows() }))
	})
}

func inSomeOrder(name string, calls []Call) error {
	calls = withoutImplied(withoutIdle(calls))
	switch search(calls) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return broken("P5", name, "no order explains these answers:%s", witness(calls))
	default:
		return fmt.Errorf("P5 is undecided for %q after %v: record fewer calls at once", name, searchLimit)
	}
}

// state is one name. token is its latest writer's, whether or not that still holds it.
type state struct {
	token         int64
	held, revoked bool
	// reader is the latest that was seen. Those up to gone have all ended.
	reader, gone int64
}

// claim is what an answer says, with all else about its call left out.
type claim struct {
	says  saying
	token int64
}

type saying uint8

const (
	isVacant saying = iota
	isNotCurrent
	isHeld
	isRenewable
	isRevoked
	isEndedNow
	isRead
)

func (c Call) claim() claim {
	says := isHeld
	switch {
	case c.vacant():
		says = isVacant
	case !c.shows():
		says = isNotCurrent
	case c.Shared:
		says = isRead
	case c.Outcome == Revoked || c.Op == Revoke:
		says = isRevoked
	case c.Op == Release || c.Op == ForceRevoke:
		says = isEndedNow
	case c.renews():
		says = isRenewable
	}
	return claim{says, c.Token}
}

func (s state) after(c claim) (possible bool, next state) {
	switch {
	case c.says == isVacant:
		s.held, s.gone = false, s.reader
		return true, s
	case c.says == isNotCurrent:
		s.held = s.held && c.token != s.token
		return true, s
	case c.says == isRead:
		s.held, s.reader = false, max(s.reader, c.token)
		return c.token > max(s.token, s.gone), s
	case c.token > max(s.token, s.reader):
		s = state{token: c.token, held: true}
	}
	possible = s.held && s.token == c.token && (c.says != isRenewable || !s.revoked)
	s.revoked = s.revoked || c.says == isRevoked
	s.held = c.says != isEndedNow
	return possible, s
}

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(s, c, _ any) (bool, any) { return s.(state).after(c.(claim)) },
}

func search(calls []Call) porcupine.CheckResult {
	ops := make([]porcupine.Operation, len(calls))
	for i, c := range calls {
		ops[i] = porcupine.Operation{Input: c.claim(), Call: int64(c.Start), Return: int64(c.End)}
	}
	return porcupine.CheckOperationsTimeout(model, ops, searchLimit)
}

// withoutIdle drops each "not current" about a token that no answer shows, such as
// a withdrawal's. It fits anywhere and changes nothing, but doubles the search.
func withoutIdle(calls []Call) []Call {
	shown := map[int64]bool{}
	for _, c := range calls {
		shown[c.Token] = shown[c.Token] || c.shows()
	}
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool { return c.claim().says == isNotCurrent && !shown[c.Token] })
}

// withoutImplied drops each call that spans another with the same repeatable
// answer, since it can go right behind that one in any order. A stalled server
// answers many such calls at once, and the search would try every subset.
func withoutImplied(byStart []Call) (kept []Call) {
	firstEnd := map[claim]time.Duration{}
	for _, c := range slices.Backward(byStart) {
		said := c.claim()
		if end, ok := firstEnd[said]; ok && end <= c.End && said.says != isEndedNow {
			continue
		}
		firstEnd[said], kept = c.End, append(kept, c)
	}
	slices.Reverse(kept)
	return kept
}

// witness lists a few calls that are impossible by themselves. Any part of a
// possible history is possible, so whatever can be left out is beside the point.
func witness(calls []Call) string {
	for size := len(calls) / 2; size > 0; size /= 2 {
		for i := 0; i+size <= len(calls); {
			if rest := slices.Concat(calls[:i], calls[i+size:]); search(rest) == porcupine.Illegal {
				calls = rest
			} else {
				i += size
			}
		}
	}
	var text strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&text, "\n\t%v", c)
	}
	return text.String()
}

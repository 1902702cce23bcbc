package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// maxClaims bounds a set, whose names are acquired one after another.
	maxClaims = 256
	// firstPartialWait is how long a set first keeps the names that it has while it
	// waits for another.
	firstPartialWait = 250 * time.Millisecond
	// giveBackLimit is how long it waits to see them released. The client then goes on trying.
	giveBackLimit = time.Second
)

// HoldAll is like [Client.Hold] for up to 256 names, which it acquires as
// [Client.AcquireAll] does. work is given the leases in the order of claims, and
// its context ends when any of them is lost.
func (c *Client) HoldAll(ctx context.Context, claims []Claim, work func(context.Context, []*Lease) error) error {
	return c.holdAll(ctx, claims, queue, work)
}

// TryHoldAll is like [Client.HoldAll], but returns [ErrHeld] rather than wait.
func (c *Client) TryHoldAll(ctx context.Context, claims []Claim, work func(context.Context, []*Lease) error) error {
	return c.holdAll(ctx, claims, giveUp, work)
}

func (c *Client) holdAll(ctx context.Context, claims []Claim, p patience, work func(context.Context, []*Lease) error) error {
	leases, err := c.acquireAll(ctx, claims, p)
	if err == nil {
		_, err = run(ctx, leases, func(ctx context.Context) error { return work(ctx, slices.Clone(leases)) })
	}
	return err
}

// AcquireAll returns a lease for each claim, in their order, or none. Callers
// cannot deadlock, whatever order they give. The least MaxWait bounds the whole
// wait. No name may come twice, and no claim of several may have a Schedule.
//
// It keeps some names while it waits for another only for a moment. It then gives
// them back, and waits for that one with empty hands. The moment doubles each
// time, so that busy names cannot starve it.
func (c *Client) AcquireAll(ctx context.Context, claims []Claim) ([]*Lease, error) {
	return c.acquireAll(ctx, claims, queue)
}

// TryAcquireAll is like [Client.AcquireAll], but returns [ErrHeld] rather than wait.
func (c *Client) TryAcquireAll(ctx context.Context, claims []Claim) ([]*Lease, error) {
	return c.acquireAll(ctx, claims, giveUp)
}

// claimSet is the state of one AcquireAll.
type claimSet struct {
	client *Client
	claims []Claim
	// byName has the indexes of claims, in the one order in which every caller waits.
	byName   []int
	patience patience
	// first is the index of the claim with which a round begins.
	first       int
	partialWait time.Duration
	// inLine means that a server has said that one of the names is held.
	inLine bool
}

func (c *Client) acquireAll(ctx context.Context, claims []Claim, p patience) ([]*Lease, error) {
	s, maxWait, err := c.newClaimSet(claims, p)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.withMaxWait(ctx, maxWait)
	defer cancel()
	for {
		leases, again, err := s.round(ctx)
		if !again || outwaited(ctx) {
			return leases, err
		}
	}
}

func (c *Client) newClaimSet(claims []Claim, p patience) (_ *claimSet, maxWait time.Duration, _ error) {
	if len(claims) == 0 || len(claims) > maxClaims {
		return nil, 0, invalid(fmt.Errorf("there are %d claims: give 1 to %d", len(claims), maxClaims))
	}
	s := &claimSet{client: c, claims: claims, patience: p, partialWait: firstPartialWait}
	for i, claim := range claims {
		if _, err := c.terms(&claim, p); err != nil {
			return nil, 0, err
		}
		switch {
		case slices.ContainsFunc(claims[:i], func(other Claim) bool { return other.Name == claim.Name }):
			return nil, 0, invalid(fmt.Errorf("name %q is claimed twice: give it once", claim.Name))
		case claim.Schedule != nil && len(claims) > 1:
			return nil, 0, invalid(errors.New("a schedule cannot go with several names, since giving one back would count as an attempt: leave it out"))
		case claim.MaxWait != 0:
			maxWait = min(cmp.Or(maxWait, claim.MaxWait), claim.MaxWait)
		}
		s.byName = append(s.byName, i)
	}
	slices.SortFunc(s.byName, func(a, b int) int { return cmp.Compare(claims[a].Name, claims[b].Name) })
	s.first = s.byName[0]
	return s, maxWait, nil
}

// round acquires every name, or gives back those that it got and says whether to try again.
func (s *claimSet) round(ctx context.Context) (_ []*Lease, again bool, err error) {
	leases := make([]*Lease, len(s.claims))
	complete := false
	defer func() {
		if !complete {
			s.giveBack(ctx, leases)
		}
	}()
	first := driver{claim: s.claims[s.first]}
	if leases[s.first], err = s.client.acquireWith(ctx, &first, s.patience); err != nil {
		return nil, s.outlasts(ctx, err), err
	}
	s.inLine = s.inLine || first.held != nil
	partial, cancel := s.client.withMaxWait(ctx, s.partialWait)
	defer cancel()
	for _, i := range s.byName {
		if i == s.first {
			continue
		}
		if leases[i], err = s.next(ctx, partial, i); err != nil {
			s.first = i
			return nil, s.outlasts(ctx, err), err
		}
	}
	if err := anyLoss(leases); err != nil {
		return nil, s.patience != giveUp, &failure{ErrUnavailable, "one name was lost while the others were acquired: " + err.Error()}
	}
	complete = true
	return leases, false, nil
}

// next acquires a name while others are held. It waits only until partial ends,
// and only in order of name, or two sets could each wait for what the other has.
func (s *claimSet) next(ctx, partial context.Context, i int) (*Lease, error) {
	l, err := s.client.acquire(ctx, s.claims[i], giveUp)
	if !errors.Is(err, ErrHeld) || s.patience == giveUp {
		return l, err
	}
	if s.inLine = true; s.claims[i].Name < s.claims[s.first].Name {
		return nil, err
	}
	l, waitErr := s.client.acquire(partial, s.claims[i], requeue)
	if waitErr != nil && outwaited(partial) {
		s.partialWait *= 2
		return nil, err
	}
	return l, waitErr
}

// outlasts reports whether a round's error is one to wait through, after a pause
// if it is an outage.
func (s *claimSet) outlasts(ctx context.Context, err error) bool {
	switch {
	case s.patience == giveUp:
		return false
	case errors.Is(err, ErrUnavailable):
		return s.inLine && !errors.Is(err, ErrClosed) && s.client.pause(ctx, firstPartialWait) == nil
	default:
		return errors.Is(err, ErrHeld)
	}
}

// giveBack releases leases under which no work was done, so they start no cooldown.
func (s *claimSet) giveBack(ctx context.Context, leases []*Lease) {
	leases = slices.DeleteFunc(leases, func(l *Lease) bool { return l == nil })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), giveBackLimit)
	defer cancel()
	_ = releaseAll(ctx, leases, ending{note: "given back unused: another name of its set could not be had"}) // At worst they expire.
}

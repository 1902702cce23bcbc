package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// favourFor is how long leadership stays where an operator has put it.
	favourFor = 5 * time.Minute
	// rearrangeTimeouts is how many election timeouts, and rearrangeAtLeast how
	// long in any case, a removal or a transfer is waited for.
	rearrangeTimeouts = 30
	rearrangeAtLeast  = 30 * time.Second
)

// Join adds a node whose code knows a version, on whichever node leads range 0.
// Its error is failed_precondition if that is refused, and unavailable if it
// may be tried again.
func (s *Service) Join(ctx context.Context, m registry.Member, knows version.Number) error {
	join := &replica.Register{Change: &registry.Change{Join: &m}, JoinerKnows: knows}
	return s.do(ctx, &route.Call{Caller: access.Node, Core: replica.Call{Request: join}})
}

func (s *Service) register(ctx context.Context, caller *access.Caller, change registry.Change) error {
	return s.do(ctx, &route.Call{Caller: caller, Core: replica.Call{Request: &replica.Register{Change: &change}}})
}

// member finds the member that an administrator has named. One that is leaving
// is found only if no other has its name.
func (s *Service) member(ctx context.Context, name string) (node.MemberStatus, error) {
	if err := callerOf(ctx).MayAdminister(); err != nil {
		return node.MemberStatus{}, err
	}
	if err := s.catchUp(ctx); err != nil {
		return node.MemberStatus{}, err
	}
	if err := s.recheck(callerOf(ctx)); err != nil {
		return node.MemberStatus{}, err
	}
	var found node.MemberStatus
	var all []string
	for _, m := range byName(s.engine.View().Members) {
		if all = append(all, m.Name); m.Name == name && (found.ID == 0 || found.Leaving()) {
			found = m
		}
	}
	if found.ID == 0 {
		return found, refusal.Newf(refusal.InvalidArgument, "name is %.100q, which is no member's: give one of %s", name, strings.Join(all, ", "))
	}
	return found, nil
}

// rearrange makes a change, and waits until the view shows its effect or late is due.
func (s *Service) rearrange(ctx context.Context, change registry.Change, done func(*engine.View) bool, late error) error {
	if err := s.register(ctx, callerOf(ctx), change); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, max(rearrangeTimeouts*s.config.Node.ElectionTimeout, rearrangeAtLeast), late)
	defer cancel()
	return s.await(ctx, done)
}

// RemoveNode returns once the named member has left every range.
func (s *Service) RemoveNode(ctx context.Context, name string) error {
	m, err := s.member(ctx, name)
	if err != nil {
		return err
	}
	err = s.rearrange(ctx, registry.Change{Leave: m.ID},
		func(view *engine.View) bool { return view.Registry.WasRemoved(m.ID) },
		refusal.Newf(refusal.FailedPrecondition, "%s is leaving, but some range has yet to let it go: that goes on by itself once a majority of the others is up", m.Name))
	if m.ID == s.engine.View().Self && errors.Is(s.engine.Err(), node.ErrRemoved) {
		return nil
	}
	return err
}

// Transfer returns once the named member leads every range.
func (s *Service) Transfer(ctx context.Context, name string) error {
	m, err := s.member(ctx, name)
	if err != nil {
		return err
	}
	if why := unfitToLead(s.onceHeard(ctx, m)); why != "" {
		return refusal.Newf(refusal.FailedPrecondition, "%s cannot lead: %s", m.Name, why)
	}
	leadsAll := func(view *engine.View) bool {
		return !slices.ContainsFunc(view.Leaders, func(leader registry.NodeID) bool { return leader != m.ID })
	}
	favourite := &registry.Favourite{ID: m.ID, Until: clock.WallOf(time.Now().Add(favourFor))}
	return s.rearrange(ctx, registry.Change{Favour: favourite}, leadsAll,
		refusal.Newf(refusal.FailedPrecondition, "%s does not lead every range yet: it may be behind, or out of some node's reach, which cluster status shows", m.Name))
}

// onceHeard gives a member an election timeout in which to be heard from. One
// that has just restarted may be ready before it has spoken to this node.
func (s *Service) onceHeard(ctx context.Context, m node.MemberStatus) node.MemberStatus {
	ctx, cancel := context.WithTimeout(ctx, s.config.Node.ElectionTimeout)
	defer cancel()
	_ = s.await(ctx, func(view *engine.View) bool { // If it fails, m is still unreachable.
		if i := slices.IndexFunc(view.Members, func(latest node.MemberStatus) bool { return latest.ID == m.ID }); i >= 0 {
			m = view.Members[i]
		}
		return m.Reachable
	})
	return m
}

func unfitToLead(m node.MemberStatus) string {
	switch {
	case m.Leaving():
		return "it is leaving the cluster"
	case !m.Reachable:
		return "it has not been heard from lately"
	case m.Report.Draining:
		return "it is shutting down"
	case m.Report.ClockFault != "":
		return m.Report.ClockFault
	default:
		return "" // A learner will do: it is promoted once it has caught up.
	}
}

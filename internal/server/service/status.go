package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// reportPatience is how long Diagnose waits for a node to describe itself.
	reportPatience = 5 * time.Second
	// countPatience is how long Status waits for a count of a key's leases.
	countPatience = time.Second
)

// Stopped returns why the node's core no longer runs, or nothing.
func (s *Service) Stopped() string {
	select {
	case <-s.engine.Done():
		return "stopped: the node is exiting, and its log says why"
	default:
		return ""
	}
}

// Problem returns the first stage at which a call would fail, or nothing.
func (s *Service) Problem() string { return cmp.Or(s.Stopped(), s.engine.View().Own.Problem) }

// ClusterStatus is one node's view of its cluster, as an operator is shown it.
type ClusterStatus struct {
	*node.Status
	AnsweredBy string
	// Nodes is in order of name.
	Nodes []NodeStatus
	Now   clock.Wall
	// Key is the caller's. It has no name where keys are not in use.
	Key registry.Key
	// Leases counts those that the caller may read, and MoreLeases says that it stopped short.
	Leases     int
	MoreLeases bool
}

// NodeStatus is one member of a ClusterStatus.
type NodeStatus struct {
	node.MemberStatus
	// Role is "voter", "learner" or "leaving".
	Role string
	// Problem is why it is not ready, if it is not.
	Problem string
	// Leads lists the ranges that it leads.
	Leads []int
}

// Status is answered from this node's view, so it needs no majority. Any key may ask.
func (s *Service) Status(ctx context.Context) (*ClusterStatus, error) {
	caller, status := callerOf(ctx), statusOf(s.engine.View().Status)
	status.Now, status.Key, status.Leases = clock.WallOf(time.Now()), caller.Key, status.Usage.Leases
	if len(caller.Prefixes) > 0 {
		status.Leases, status.MoreLeases = s.countReadable(ctx)
	}
	return status, s.recheck(caller)
}

// countReadable counts one page of the caller's leases, since no total is kept
// by prefix. A node that is too busy for that must still give its status.
func (s *Service) countReadable(ctx context.Context) (n int, more bool) {
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	page, err := s.List(ctx, ListQuery{Consistency: replica.Stale, Paging: Paging{PageSize: route.MaxPageSize}})
	if err != nil {
		return 0, true
	}
	return len(page.Leases), page.NextPageToken != ""
}

func statusOf(view *node.Status) *ClusterStatus {
	status := &ClusterStatus{Status: view}
	for _, m := range byName(view.Members) {
		n := NodeStatus{MemberStatus: m, Role: roleOf(m), Problem: problemOf(m, view.Version)}
		for id, leader := range view.Leaders {
			if leader == m.ID {
				n.Leads = append(n.Leads, id)
			}
		}
		if status.Nodes = append(status.Nodes, n); m.ID == view.Self {
			status.AnsweredBy = m.Name
		}
	}
	return status
}

func byName(members []node.MemberStatus) []node.MemberStatus {
	return slices.SortedStableFunc(slices.Values(members), func(a, b node.MemberStatus) int { return strings.Compare(a.Name, b.Name) })
}

func problemOf(m node.MemberStatus, cluster version.Number) string {
	switch {
	case m.Knows != 0 && m.Knows < cluster:
		return fmt.Sprintf("too old: it knows only version %d, so upgrade it", m.Knows)
	case !m.Reachable:
		return "unreachable: it has not been heard from lately"
	case m.Report.ElectionTimeout <= 0:
		return "starting: its first report has yet to arrive"
	default:
		return m.Report.Problem
	}
}

func roleOf(m node.MemberStatus) string {
	switch {
	case m.Leaving():
		return "leaving"
	case m.Voter:
		return "voter"
	default:
		return "learner"
	}
}

// Reporter makes the reports of Diagnose. The service only collects them, so
// their form R is the protocol's own, and a newer peer's arrives whole.
type Reporter[R any] interface {
	// Own adds what is known of this host to what the service knows.
	Own(context.Context, OwnReport) R
	OfPeer(context.Context, registry.NodeID) (R, error)
}

// OwnReport is what the service knows of its node.
type OwnReport struct {
	Status   *ClusterStatus
	Settings node.Config
	Disk     engine.DiskStats
}

// Diagnosis is a member's report, or why there is none.
type Diagnosis[R any] struct {
	Name   string
	Report R
	Err    error
}

// Diagnose asks every member that can be reached for its report. Any key may ask.
func Diagnose[R any](ctx context.Context, s *Service, reporter Reporter[R]) ([]Diagnosis[R], error) {
	if err := takeTurn(ctx, s.diagnoses); err != nil {
		return nil, err
	}
	defer func() { <-s.diagnoses }()
	ctx, cancel := context.WithTimeoutCause(ctx, reportPatience, errors.New("it did not answer in time"))
	defer cancel()
	view := s.engine.View()
	all := make([]Diagnosis[R], len(view.Members))
	var asking sync.WaitGroup
	for i, m := range byName(view.Members) {
		asking.Go(func() {
			d := &all[i]
			switch d.Name = m.Name; {
			case m.ID == view.Self:
				d.Report, d.Err = Report(ctx, s, reporter)
			case m.Reachable:
				d.Report, d.Err = askPeer(ctx, s, m.ID, func(ctx context.Context) (R, error) { return reporter.OfPeer(ctx, m.ID) })
			default:
				d.Err = errors.New("it has not been heard from lately")
			}
		})
	}
	asking.Wait()
	return all, nil
}

// Report describes this node. Reports take turns, since each starts a program.
func Report[R any](ctx context.Context, s *Service, reporter Reporter[R]) (report R, _ error) {
	status, err := s.Status(ctx)
	if err != nil {
		return report, err
	}
	if err := takeTurn(ctx, s.reports); err != nil {
		return report, err
	}
	defer func() { <-s.reports }()
	return reporter.Own(ctx, OwnReport{status, s.config.Node, s.engine.DiskStats()}), nil
}

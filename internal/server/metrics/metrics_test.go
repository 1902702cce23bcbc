package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/service"
)

type source struct {
	status node.Status
	stats  service.Stats
	gate   *admission.Gate
}

func (s *source) View() *engine.View   { return &engine.View{Status: &s.status} }
func (s *source) Stats() service.Stats { return s.stats }

func (s *source) Gate() *admission.Gate { return s.gate }

func (s *source) JobHealth(context.Context, int) (service.JobHealth, error) {
	return service.JobHealth{}, context.DeadlineExceeded
}

func TestScrapeFollowsTheNode(t *testing.T) {
	measured := &node.ClockStatus{Offset: time.Second}
	s := &source{
		status: node.Status{Self: 1, Leaders: []registry.NodeID{1, 0, 2}, Counters: replica.Counters{Exhausted: 2}, Members: []node.MemberStatus{
			{Member: registry.Member{ID: 2, Name: "n2", LeftAt: 5}},
			{Member: registry.Member{ID: 3, Name: "n2"}, Reachable: true, Clock: measured},
			{Member: registry.Member{ID: 4, Name: "n4"}, Clock: measured},
		}},
		stats: service.Stats{Unauthenticated: 4, Watchers: 6},
		gate:  admission.New(admission.Config{Log: slog.New(slog.DiscardHandler)}),
	}
	for range 3 {
		_ = s.gate.NewParty("noisy", "").Refuse(admission.Memory)
	}
	m := New(s, "test")
	m.Foreign.Add(5)
	m.Request("Get", "ok", time.Millisecond)
	expect := func(present bool, lines ...string) {
		t.Helper()
		reply := httptest.NewRecorder()
		m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for _, line := range lines {
			if reply.Code != http.StatusOK || strings.Contains(reply.Body.String(), "\ntenure_"+line) != present {
				t.Errorf("status %d; %s: want present to be %v", reply.Code, line, present)
			}
		}
	}
	expect(true, "ready 1", "ranges_led 1", "ranges_leaderless 1", "calls_exhausted_total 5", "requests_denied_total 9", `shed_total{key="noisy",resource="memory"} 3`, `usage{resource="watchers"} 6`,
		`member_up{member="n2"} 1`, `member_up{member="n4"} 0`, `member_clock_offset_seconds{member="n2"} 1`, `requests_total{code="ok",method="Get"} 1`)
	expect(false, `member_clock_offset_seconds{member="n4"}`, "jobs_omitted")

	s.status.Own.Problem, s.status.Members = "draining", nil
	expect(true, "ready 0")
	expect(false, "member_up")
}

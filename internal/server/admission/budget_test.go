package admission

import (
	"log/slog"
	"strconv"
	"testing"
)

const maxCalls = 9000

func newGate() *Gate {
	return New(Config{Cores: 2, MaxCalls: maxCalls, Log: slog.New(slog.DiscardHandler)})
}

func (g *Gate) newParties(key string, n int) (parties []*Party) {
	for range n {
		parties = append(parties, g.NewParty(key, ""))
	}
	return parties
}

// takeAll has the parties take calls in turn, until each has been refused.
func takeAll(parties ...*Party) (charges []Charge) {
	for more := true; more; {
		more = false
		for _, p := range parties {
			if c, ok := p.Take(Calls, Bulk, 1); ok {
				charges, more = append(charges, c), true
			}
		}
	}
	return charges
}

func TestAFloodLeavesRoomForOthers(t *testing.T) {
	for _, connections := range []int{1, 10, 2000} {
		g := newGate()
		noisy := takeAll(g.newParties("noisy", connections)...)
		if len(noisy) < maxCalls/2 {
			t.Errorf("%d connections got only %d calls of an idle node", connections, len(noisy))
		}
		sibling, ok := g.NewParty("noisy", "").Take(Calls, Bulk, 1)
		if sibling.Return(); !ok {
			t.Errorf("%d connections shut out another with their key", connections)
		}
		if _, ok := g.NewParty("noisy", "").Take(Calls, Holder, maxCalls/2); !ok {
			t.Errorf("%d connections took from another lane", connections)
		}
		quiet := takeAll(g.NewParty("quiet", ""))
		if len(quiet) < maxCalls/20 || len(noisy)+len(quiet) > maxCalls {
			t.Errorf("beside %d connections with %d calls, another key got %d", connections, len(noisy), len(quiet))
		}
		for _, c := range append(noisy, quiet...) {
			c.Return()
			c.Return()
		}
		if used := g.budgets[Calls][Bulk].used.Load(); used != 0 {
			t.Errorf("%d calls are left", used)
		}
	}
}

func TestLargeAnswersAreRefusedBeforeSmallOnes(t *testing.T) {
	g := newGate()
	admitted := 0
	for _, p := range g.newParties("", 300) {
		if (&Ticket{Party: p, Lane: Bulk}).Reserve(8<<20) == nil {
			admitted++
		}
	}
	used, limit := g.Usage(Memory)
	if err := (&Ticket{Party: g.NewParty("", ""), Lane: Bulk}).Reserve(1 << 20); err != nil || admitted < 4 || used > limit {
		t.Errorf("%d large answers hold %d bytes of %d, and a small one got %v", admitted, used, limit, err)
	}
}

func TestWhatIsShedHasFewLabels(t *testing.T) {
	g := newGate()
	for i := range 1000 {
		_ = g.NewParty(strconv.Itoa(i), "").Refuse(CPU)
	}
	labels, total := map[string]bool{}, uint64(0)
	for _, shed := range g.Shed() {
		labels[shed.Key], total = true, total+shed.Count
	}
	// The empty label and "(other)" name no key.
	if len(labels) > maxLabels+2 || total != 1000 {
		t.Errorf("%d refusals under %d labels", total, len(labels))
	}
}

func TestAKeyThatWasNeverRefusedIsNotNamed(t *testing.T) {
	g := newGate()
	g.NewParty("quiet", "")
	for _, shed := range g.Shed() {
		if shed.Key != "" {
			t.Fatalf("%q is named", shed.Key)
		}
	}
}

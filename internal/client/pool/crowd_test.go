package pool

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func connectedTo(direct bool) *conn {
	c := &conn{target: &target{direct: direct}, topology: &tenurev1.Topology{NodeId: 1}}
	c.target.conn = c
	return c
}

func TestASlowNodeIsNotDialledAgainAtOnce(t *testing.T) {
	p, c := New(Config{}), connectedTo(true)
	var waited tick
	for c.expecting = true; !p.wantsDial(c.target, true); waited++ {
		c.age(idlePingAfter)
	}
	if waited <= ticks(time.Second) || c.dead() {
		t.Errorf("it was dialled after %d ticks of silence", waited)
	}
	for direct, soon := range map[bool]bool{true: false, false: true} {
		hanging := target{direct: direct, dialing: 1}
		if after := hanging.redialAfter(true); after <= ticks(time.Second) != soon {
			t.Errorf("direct: %v; a second dial joins one that hangs after %d ticks", direct, after)
		}
	}
}

func TestOnlyAnUnusedDirectConnectionIsPingedRarely(t *testing.T) {
	p, used, spare, balanced := New(Config{}), connectedTo(true), connectedTo(true), connectedTo(false)
	p.routes = []route{{via: used}}
	for c, want := range map[*conn]tick{used: idlePingAfter, spare: sparePingAfter, balanced: idlePingAfter} {
		if got := p.idleLimit(c); got != want {
			t.Errorf("got %d ticks, want %d", got, want)
		}
	}
}

func TestANodeIsNotDialledPastItsEndpointWhileThatCarriesPlainCalls(t *testing.T) {
	p, c := New(Config{}), connectedTo(false)
	p.surveyed, p.targets = true, []*target{c.target}
	p.learn(c, &tenurev1.Topology{NodeId: 1, Leaders: []uint64{1}, Nodes: []*tenurev1.Topology_Node{{Id: 1, Address: "inside:1"}}})
	p.learn(c, &tenurev1.Topology{Leaders: []uint64{1}})
	if advertised := p.targets[1]; p.wantsDial(advertised, true) {
		t.Errorf("%s would be dialled", advertised.Addr)
	}
}

func TestALostNodeIsNotDialledAtOnceWhileAMajorityAnswers(t *testing.T) {
	for name, change := range map[string]func(*Pool){
		"":                    func(*Pool) {},
		"another is lost":     func(p *Pool) { p.conns = p.conns[:1] },
		"another is silent":   func(p *Pool) { p.conns[0].pinged, p.conns[0].silence = 1, 1+suspectAfter },
		"another is stopping": func(p *Pool) { p.conns[0].topology.Draining = true },
		"there is no leader":  func(p *Pool) { p.leaderAt = -electionLimit },
		"its time has come":   func(p *Pool) { p.now, p.leaderAt = mostSpareRedial, mostSpareRedial },
	} {
		p := New(Config{})
		for range 3 {
			c := connectedTo(true)
			c.close, c.topology.Nodes = func() {}, make([]*tenurev1.Topology_Node, 3)
			p.conns = append(p.conns, c)
		}
		lost := p.conns[0]
		p.drop(lost, "")
		if change(p); p.canSpare(lost.target) != (name == "") {
			t.Errorf("%q: the dial is put off: %v", name, name != "")
		}
	}
}

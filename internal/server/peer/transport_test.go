package peer

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const ourCluster = 77

// member is a transport on a port, with an engine and a disk that only record.
type member struct {
	*Transport
	addr   string
	status node.Status
	end    func()

	mu        sync.Mutex
	envelopes []*node.Envelope
	tables    []*lease.Table
	staged    []uint64
	history   []lease.Chunk
	readErr   error
}

func startMember(t *testing.T, cluster durable.ClusterID, id registry.NodeID, addr string, knows ...registry.Member) *member {
	m := &member{addr: addr}
	for _, other := range knows {
		m.status.Members = append(m.status.Members, node.MemberStatus{Member: other})
	}
	m.Transport = New(Config{
		Identity: durable.Identity{Cluster: cluster, Node: id, Ranges: 2},
		Dialer:   Dialer{Addr: addr}, Archive: m, Log: slog.New(slog.DiscardHandler),
	})
	m.Attach(m)
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: m.Handler(http.NotFoundHandler()), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	m.end = func() {
		server.Close()
		serving.Wait()
		m.Close()
	}
	t.Cleanup(m.end)
	return m
}

// startPair returns node 1, and node 2 which has never heard of it.
func startPair(t *testing.T) (one, two *member) {
	two = startMember(t, ourCluster, 2, testenv.FreeAddr(t))
	return startMember(t, ourCluster, 1, testenv.FreeAddr(t), registry.Member{ID: 2, PeerAddr: two.addr}), two
}

func (m *member) View() *engine.View { return &engine.View{Status: &m.status} }

func (m *member) Receive(e *node.Envelope) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.envelopes = append(m.envelopes, e)
}

func (m *member) ReceiveSnapshot(_ *node.Envelope, table *lease.Table) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tables = append(m.tables, table)
}

func (m *member) Stage(_ context.Context, _ int, index uint64, _ *lease.Image) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.staged = append(m.staged, index)
	return nil
}

func (m *member) ImportHistory(_ int, chunks []lease.Chunk) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = append(m.history, chunks...)
	return nil
}

func (m *member) ExportHistory(context.Context, int, uint64) iter.Seq2[lease.Chunk, error] {
	return func(yield func(lease.Chunk, error) bool) {
		for _, c := range m.history {
			if !yield(c, nil) {
				return
			}
		}
		if m.readErr != nil {
			yield(lease.Chunk{}, m.readErr)
		}
	}
}

func (m *member) heard() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.envelopes)
}

func (m *member) envelopeFor(to registry.NodeID) *node.Envelope {
	return &node.Envelope{Cluster: m.config.Identity.Cluster, From: m.config.Identity.Node, To: to, Knows: version.Latest}
}

// reach sends envelopes, as heartbeats would, until one has arrived.
func (m *member) reach(t *testing.T, other *member) {
	t.Helper()
	before := other.heard()
	testenv.Eventually(t, "an envelope to arrive", func() bool {
		m.Send(m.envelopeFor(other.config.Identity.Node))
		return other.heard() > before
	})
}

func TestABurstArrivesInOrderInFewerWrites(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	const burst = 2000
	for i := range burst {
		e := one.envelopeFor(2)
		e.HLC = clock.Wall(i)
		one.Send(e)
	}
	testenv.Eventually(t, "the burst", func() bool { return two.heard() == burst && one.Stats().Sent == burst })
	for i, e := range two.envelopes {
		if e.HLC != clock.Wall(i) {
			t.Fatalf("envelope %d arrived in place %d", e.HLC, i)
		}
	}
	if writes := one.Stats().Writes; writes >= burst {
		t.Errorf("%d envelopes took %d writes", burst, writes)
	}
}

func TestANodeAnswersOneThatIsNotInItsRegistry(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	if _, known := two.URL(1); known {
		t.Fatal("the address was known before any contact")
	}
	one.reach(t, two)
	two.reach(t, one)
}

func TestARestartedPeerIsReachedAgain(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.reach(t, two)
	two.end()
	one.reach(t, startMember(t, ourCluster, 2, two.addr))
}

func TestForeignEnvelopesAreDroppedAndCounted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cluster durable.ClusterID
		to      registry.NodeID
		alter   func(*node.Envelope)
	}{
		"another cluster":                    {ourCluster + 1, 2, func(*node.Envelope) {}},
		"the address's former owner":         {ourCluster, 3, func(*node.Envelope) {}},
		"not from the node that connected":   {ourCluster, 2, func(e *node.Envelope) { e.From = 9 }},
		"not from the cluster that it named": {ourCluster, 2, func(e *node.Envelope) { e.Cluster++ }},
	} {
		t.Run(name, func(t *testing.T) {
			receiver := startMember(t, ourCluster, 2, testenv.FreeAddr(t))
			sender := startMember(t, c.cluster, 1, testenv.FreeAddr(t), registry.Member{ID: c.to, PeerAddr: receiver.addr})
			testenv.Eventually(t, "a refusal", func() bool {
				e := sender.envelopeFor(c.to)
				c.alter(e)
				sender.Send(e)
				return receiver.Stats().Refused > 0
			})
			if receiver.heard() > 0 {
				t.Error("the envelope was delivered")
			}
		})
	}
}

func TestMalformedBytesAreCountedAndEndOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	conn, err := net.Dial("tcp", two.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := (&outbound{Transport: one.Transport, to: endpoint{id: 2}}).upgrade(conn, two.addr); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Write([]byte{2, 0xff, 0xff}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "a refusal", func() bool { return two.Stats().Refused == 1 })
	one.reach(t, two)
}

func TestAQueueIsBoundedByCountAndByBytes(t *testing.T) {
	t.Parallel()
	for entryBytes, kept := range map[int]uint64{0: maxQueuedEnvelopes, 1 << 20: maxQueuedBytes >> 20} {
		// With no engine attached, nothing leaves the queue.
		transport := New(Config{})
		entry := &raftpb.Entry{Data: make([]byte, entryBytes)}
		const extra = 10
		for range kept + extra {
			transport.Send(&node.Envelope{To: 2, Messages: []replica.Message{{Raft: &raftpb.Message{Entries: []*raftpb.Entry{entry}}}}})
		}
		if dropped := transport.Stats().Unsent; dropped != extra {
			t.Errorf("of %d envelopes of %d bytes, %d were dropped", kept+extra, entryBytes, dropped)
		}
		transport.Close()
	}
}

func TestAConnectionWithNoSignOfLifeIsReplaced(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	one := startMember(t, ourCluster, 1, testenv.FreeAddr(t), registry.Member{ID: 2, PeerAddr: addr})
	one.Send(one.envelopeFor(2))
	silent, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if _, err := silent.Write([]byte("HTTP/1.1 101 Switching Protocols\r\n\r\n")); err != nil {
		t.Fatal(err)
	}
	listener.Close()
	one.reach(t, startMember(t, ourCluster, 2, addr))
}

func (m *member) shipment(to registry.NodeID, rangeID int) node.Shipment {
	origin := lease.Origin{Now: 1}
	for i := range 5000 { // Several blocks of the image.
		origin.Cooldowns = append(origin.Cooldowns, lease.Cooldown{Name: strings.Repeat("n", 50) + string(rune(i+'a')), Token: 1, Until: 1e9})
	}
	e := m.envelopeFor(to)
	snapshot := &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(uint64(40))}}
	e.Messages = []replica.Message{{Range: rangeID, Raft: &raftpb.Message{Type: raftpb.MsgSnap.Enum(), Snapshot: snapshot}}}
	return node.Shipment{Envelope: e, Image: lease.NewTable(origin).Image()}
}

func TestASnapshotArrivesWithItsHistory(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	one.history = []lease.Chunk{{First: 3, EndedAt: 5}}
	for i := range 7 {
		one.history = append(one.history, lease.Chunk{First: uint64(3 + i), Count: 1, EndedAt: 9, Data: bytes.Repeat([]byte{byte(i)}, 100<<10)})
	}
	shipment := one.shipment(2, 1)
	if err := one.Ship(t.Context(), shipment); err != nil {
		t.Fatal(err)
	}
	two.mu.Lock()
	defer two.mu.Unlock()
	if len(two.tables) != 1 || !reflect.DeepEqual(two.staged, []uint64{40}) || !reflect.DeepEqual(two.history, one.history) {
		t.Fatalf("got %d tables, staged %v, and %d chunks", len(two.tables), two.staged, len(two.history))
	}
	if !reflect.DeepEqual(two.tables[0].Cooldowns(), shipment.Image.Cooldowns()) {
		t.Error("the table changed on its way")
	}
}

func TestAFaultySnapshotIsNotInstalled(t *testing.T) {
	t.Parallel()
	one, two := startPair(t)
	if err := one.Ship(t.Context(), one.shipment(2, 2)); err == nil {
		t.Error("a range that does not exist was taken")
	}
	one.readErr = errors.New("the disk failed")
	if err := one.Ship(t.Context(), one.shipment(2, 0)); !errors.Is(err, one.readErr) {
		t.Errorf("with its history cut short: got %v", err)
	}
	two.end()
	two.mu.Lock()
	defer two.mu.Unlock()
	if len(two.tables)+len(two.staged) > 0 {
		t.Error("it was installed")
	}
}

//go:build unix

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// fixtureMemory is what format 2 keeps, and format 1 did not.
type fixtureMemory struct {
	// Name is the rotated key's, and begins the names of the leases.
	Name                    string
	ExpiredToken, SlotToken int64
	Terms                   fixtureTerms
	Jobs                    fixtureJobs
	// These, too, open nothing but this fixture.
	OldSecret, NewSecret    string
	RotatedAt, OverlapUntil time.Time
}

func (m fixtureMemory) claim(kind string, slots int32) *tenurev1.AcquireRequest {
	name := m.Name + "/" + kind
	return &tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(valid.MaxTTL), Slots: slots, RequestId: "the request for " + name}
}

func makeMemory(s storedState, c *testcluster.Cluster, name string) fixtureMemory {
	m := fixtureMemory{Name: name}
	released, withdrawn := m.claim("released", 0), m.claim("withdrawn", 0)
	token := askState(s, rpc.Server.Acquire, released).GetLease().GetToken()
	askState(s, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: released.Name, Token: token})
	askState(s, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: withdrawn.Name, RequestId: withdrawn.RequestId})
	m.SlotToken = askState(s, rpc.Server.Acquire, m.claim("pool", 3)).GetLease().GetToken()
	m.ExpiredToken = s.grant(name+"/expired", valid.MinTTL)
	testenv.Eventually(s.t, "the lease to expire", func() bool { return strings.HasSuffix(s.ends(name + "/expired")[0], "expired") })

	m.OldSecret = c.Must("keys", "create", name, "--role", "admin")
	m.NewSecret = c.Must("keys", "rotate", name, "--overlap", "90d")
	m.Terms, m.Jobs = makeTerms(s, name), makeJobs(s, stateOf(s.t, c, m.NewSecret), name)
	key := m.key(s.t, c)
	m.RotatedAt, m.OverlapUntil = key.GetRotatedAt().AsTime(), key.GetOldSecretsUntil()[0].AsTime()
	return m
}

func (m fixtureMemory) key(t *testing.T, c *testcluster.Cluster) *tenurev1.Key {
	keys := askState(stateOf(t, c, m.NewSecret), rpc.Server.ListKeys, &tenurev1.ListKeysRequest{}).GetKeys()
	return keys[slices.IndexFunc(keys, func(k *tenurev1.Key) bool { return k.GetName() == m.Name })]
}

// checkKey holds for a restored cluster too.
func (m fixtureMemory) checkKey(t *testing.T, c *testcluster.Cluster) {
	if at := m.key(t, c).GetRotatedAt().AsTime(); !at.Equal(m.RotatedAt) {
		t.Errorf("key %s was rotated at %v, want %v", m.Name, at, m.RotatedAt)
	}
	_, err := rpc.Call(t.Context(), stateOf(t, c, m.OldSecret).client, rpc.Server.ListKeys, &tenurev1.ListKeysRequest{})
	if left := time.Until(m.OverlapUntil); left.Abs() > time.Hour && (err == nil) != (left > 0) {
		t.Errorf("with %v of its overlap left, the old secret of key %s gives %v", left, m.Name, err)
	}
}

// checkClaims needs the cluster that made them. A cooldown from that day lasts until about cooldownUntil.
func (m fixtureMemory) checkClaims(s storedState, cooldownUntil time.Time) {
	t := s.t
	m.Terms.check(s)
	for claim, want := range map[*tenurev1.AcquireRequest]connect.Code{
		m.claim("released", 0):  connect.CodeFailedPrecondition,
		m.claim("withdrawn", 0): connect.CodeFailedPrecondition,
		m.claim("pool", 4):      connect.CodeInvalidArgument,
	} {
		if _, err := rpc.Call(t.Context(), s.client, rpc.Server.Acquire, claim); connect.CodeOf(err) != want {
			t.Errorf("the claim for %s gives %v, want %v", claim.Name, err, want)
		}
	}
	if token := askState(s, rpc.Server.Acquire, m.claim("pool", 3)).GetLease().GetToken(); token != m.SlotToken {
		t.Errorf("the claim for a slot, repeated, gives token %d, want %d", token, m.SlotToken)
	}
	late := &tenurev1.ReleaseRequest{Name: m.Name + "/expired", Token: m.ExpiredToken, Cooldown: durationpb.New(valid.MaxCooldown)}
	if got := askState(s, rpc.Server.Release, late); time.Until(cooldownUntil) > time.Hour && got.GetCooldown().GetToken() != m.ExpiredToken {
		t.Errorf("the late release of %s gives %v", late.Name, got)
	}
}

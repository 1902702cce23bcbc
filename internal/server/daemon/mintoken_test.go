package daemon

import (
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/server/backup"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// foundWith returns the first and the third token of a new cluster, and its log.
func foundWith(t *testing.T, minToken int64) (first, last int64, log string) {
	n := newNode(t, "n1")
	n.settings.MinToken = minToken
	n.start()
	defer n.stop()
	first = n.grant("a", time.Minute).GetToken()
	n.grant("b", time.Minute)
	return first, n.grant("c", time.Minute).GetToken(), n.logged()
}

func TestClustersFoundedWithOneMinTokenShareNoToken(t *testing.T) {
	t.Parallel()
	for name, lead := range map[string]time.Duration{"far ahead": time.Hour, "just ahead": 1500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			minToken := time.Now().Add(lead).UnixMicro()
			first, last, log := foundWith(t, minToken)
			again, _, _ := foundWith(t, minToken)
			if first <= minToken || again <= last {
				t.Errorf("above %d, one cluster granted %d to %d, and the next %d", minToken, first, last, again)
			}
			ahead := time.UnixMicro(again).After(time.Now())
			if warned := strings.Contains(log, "--min-token"); ahead != (lead == time.Hour) || warned != ahead {
				t.Errorf("tokens are ahead of the clock: %v; the log says:\n%s", ahead, log)
			}
		})
	}
}

func TestWithTrueTimeAMinTokenIsWaitedFor(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.settings.TrueTime, n.settings.MinToken = true, time.Now().Add(time.Hour).UnixMicro()
	n.clock.setWall(0, time.Millisecond)
	n.start()
	if !strings.Contains(n.logged(), "grants nothing until") {
		t.Errorf("the log does not say why nothing is granted:\n%s", n.logged())
	}
	n.clock.setWall(time.Hour+time.Second, time.Millisecond)
	if token := n.grant("a", time.Minute).GetToken(); token <= n.settings.MinToken {
		t.Errorf("token %d is not above %d", token, n.settings.MinToken)
	}
}

func TestWithTrueTimeARestoreThatJumpedIsExplained(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.start()
	n.awaitReady()
	n.stop()
	source, err := store.OpenReadOnly(n.settings.Data)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	b, err := backup.FromDirectory(t.Context(), source)
	if n.settings.Data = t.TempDir(); err == nil {
		err = b.Restore(n.settings.Data, backup.Plan{Node: "n1", Ranges: 1, MinToken: 1 << 51, Now: clock.Read().Wall})
	}
	if err != nil {
		t.Fatal(err)
	}
	n.settings.TrueTime = true
	n.clock.setWall(0, time.Millisecond)
	n.start()
	testenv.Eventually(t, "the log to say why nothing is granted", func() bool { return strings.Contains(n.logged(), "stored tokens are ahead") })
}

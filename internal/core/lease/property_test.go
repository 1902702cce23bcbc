package lease

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

func TestMain(m *testing.M) {
	// Defaults, which -rapid.seed and -rapid.checks override.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "400")
	os.Exit(m.Run())
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

// drawEntry makes an entry of one command that follows the table's last, with a
// wall clock that jumps both ways.
func drawEntry(t *rapid.T, table *Table) (*Entry, step) {
	last := table.Stamp()
	passed := pick(t, "passed", time.Nanosecond, 300*time.Millisecond, 2*time.Second, 11*time.Second, 70*time.Second)
	wall := max(last.Wall, 1e15).Add(passed + pick(t, "step", 0, 0, 0, time.Hour, -time.Hour))
	c := step{
		Kind:  pick(t, "kind", kindClaim, kindClaim, kindClaim, kindRenew, kindRelease, kindRelease, kindExpire, kindExpire, kindTakeover, kindRevoke, kindReset, kindUpgrade),
		Name:  pick(t, "name", "a", "b"),
		Actor: pick(t, "actor", Actor{}, Actor{Key: "k1"}, Actor{Key: "k2"}, Actor{Key: "root", Admin: true}),
	}
	byRequest := c.Kind == kindClaim || c.Kind == kindRelease && rapid.Bool().Draw(t, "by request")
	if byRequest {
		c.RequestID = pick(t, "request", "", "r1", "r2", "r3", "r4", "r5", "r6")
	} else {
		c.Name += pick(t, "slot", "", "", "#0", "#1")
		c.Token = 1
		if held := table.Get(c.Name); held != nil {
			c.Token = held.Token - pick[Token](t, "stale", 0, 0, 0, 1)
		} else if e := table.expiredByName[c.Name]; e != nil {
			c.Token = e.Token
		}
	}
	switch c.Kind {
	case kindClaim:
		c.TTL = pick(t, "ttl", time.Second, 10*time.Second, time.Minute, 2*time.Minute)
		c.Slots, c.Waited = pick(t, "slots", 0, 0, 1, 3), pick(t, "waited", 0, 0, 3*time.Second)
		c.Value = pick(t, "value", "", "value")
	case kindRelease:
		c.Cooldown = pick(t, "cooldown", 0, time.Second, 90*time.Second)
	case kindExpire:
		c.Term = pick[uint64](t, "term", term, term, term-1)
	case kindRevoke:
		c.Force = rapid.Bool().Draw(t, "force")
	}
	return &Entry{Stamp: Stamp{Time: last.Time.Add(passed), Wall: wall, HLC: wall}, Commands: []Command{c.command()}}, c
}

func encode(e *Entry) []byte {
	data := AppendStamp(nil, e.Stamp)
	for _, c := range e.Commands {
		data = AppendCommand(data, c)
	}
	return data
}

type failer interface {
	Helper()
	Fatal(...any)
}

// applyEncoded applies e by way of its stored form.
func applyEncoded(t failer, table *Table, e *Entry) ([]Result, Chunk) {
	t.Helper()
	var decoded Entry
	if err := decoded.Decode(encode(e)); err != nil {
		t.Fatal(err)
	}
	results, ended, err := table.Apply(term, &decoded, nil)
	if err != nil {
		t.Fatal(err)
	}
	return results, ended
}

func imageBytes(t failer, im *Image) []byte {
	var out bytes.Buffer
	if _, err := im.WriteTo(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTableAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, m := NewTable(Origin{}), newModel()
		var history []string
		for range rapid.IntRange(1, 120).Draw(t, "entries") {
			e, c := drawEntry(t, table)
			results, ended := applyEncoded(t, table, e)
			var token Token
			if r := results[0]; r.Effect == Granted || r.Effect == Renewed {
				token = r.Lease.Token
			}
			if outcome, want := m.apply(term, e.Stamp, c); results[0].Outcome != outcome || token != want {
				t.Fatalf("%+v: outcome %d with token %d, want %d with %d", c, results[0].Outcome, token, outcome, want)
			}
			tenures, err := DecodeTenures(ended.Data)
			if err != nil || ended.First != uint64(len(history)) || ended.Count != len(tenures) {
				t.Fatalf("chunk %+v after %d tenures: %v", ended, len(history), err)
			}
			for _, tenure := range tenures {
				history = append(history, fmt.Sprint(tenure.Name, " ", tenure.Token, " ", tenure.End))
			}
			compare(t, table, m)
		}
		if !slices.Equal(history, m.history) {
			t.Fatalf("history is %q, want %q", history, m.history)
		}
	})
}

func compare(t *rapid.T, table *Table, m *model) {
	if table.Len() != len(m.leases) {
		t.Fatalf("%d leases, want %d", table.Len(), len(m.leases))
	}
	handles := map[Handle]bool{}
	table.Ascend("", "", func(l *Lease) bool {
		want := m.leases[l.Name()]
		// How long ago a deadline passed is of no consequence.
		deadline := max(time.Duration(table.Deadline(l)), m.now)
		if want == nil || l.Token != want.token || deadline != max(want.deadline, m.now) || table.Marked(l) != want.marked {
			t.Fatalf("%s is %+v until %v, marked %v; want %+v", l.Name(), l, deadline, table.Marked(l), want)
		}
		if handles[l.Handle] {
			t.Fatalf("two leases have handle %d", l.Handle)
		}
		handles[l.Handle] = true
		return true
	})
}

func TestSnapshotPlusRestOfLogEqualsWholeLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := NewTable(Origin{})
		for range rapid.IntRange(0, 60).Draw(t, "before") {
			e, _ := drawEntry(t, whole)
			applyEncoded(t, whole, e)
		}
		// The image is written only after the table has moved on.
		image := whole.Image()
		var rest []*Entry
		var history []byte
		for range rapid.IntRange(0, 60).Draw(t, "after") {
			e, _ := drawEntry(t, whole)
			rest = append(rest, e)
			_, ended := applyEncoded(t, whole, e)
			history = append(history, ended.Data...)
		}
		restored, err := ReadTable(bufio.NewReader(bytes.NewReader(imageBytes(t, image))))
		if err != nil {
			t.Fatal(err)
		}
		var again []byte
		for _, e := range rest {
			_, ended := applyEncoded(t, restored, e)
			again = append(again, ended.Data...)
		}
		if !bytes.Equal(imageBytes(t, restored.Image()), imageBytes(t, whole.Image())) || !bytes.Equal(again, history) {
			t.Fatal("the restored table differs from the one that applied the whole log")
		}
	})
}

func TestTokensRiseWhateverTheClockDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t)
		var last Token
		for _, hlc := range rapid.SliceOf(rapid.Int64Range(0, int64(clock.MaxWall))).Draw(t, "readings") {
			f.wall = clock.Wall(hlc)
			token := f.acquire("x", "r", time.Second).Lease.Token
			if token <= last || token < Token(hlc) {
				t.Fatalf("token %d after %d, at %d", token, last, hlc)
			}
			last = token
			f.do(&Release{Name: "x", Token: token})
		}
	})
}

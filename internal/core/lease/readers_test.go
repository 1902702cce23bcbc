package lease

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

func upgradedFixture(t failer) *fixture {
	f := newFixture(t)
	f.do(&Upgrade{To: version.Second})
	return f
}

func (f *fixture) share(name, requestID string, ttl time.Duration) Result {
	return f.do(&Claim{Name: name, RequestID: requestID, TTL: ttl, Shared: true})
}

// reopen replaces the table with one read from its snapshot.
func (f *fixture) reopen() {
	table, err := ReadTable(bufio.NewReader(bytes.NewReader(imageBytes(f.t, f.Image()))))
	if err != nil {
		f.t.Fatal(err)
	}
	f.Table = table
}

func TestReadersShareANameAndAFenceButNeverWithAWriter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := upgradedFixture(t)
		var held []*Lease
		var mark, newest Token // A fence's mark, if every holder has shown it its token.
		for i := range rapid.IntRange(1, 40).Draw(t, "steps") {
			switch step := pick(t, "step", "read", "read", "write", "end", "end", "reopen"); {
			case step == "reopen":
				f.reopen()
			case step == "end" && len(held) > 0:
				at := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				r := f.do(&Release{Name: "x", RequestID: held[at].requestID()})
				if r.Lease.Token != held[at].Token || r.ReadersRemain != (len(held) > 1) {
					t.Fatalf("the end of %d among %d gave %+v", held[at].Token, len(held), r)
				}
				held = slices.Delete(held, at, at+1)
			case step != "end":
				c := &Claim{Name: "x", RequestID: fmt.Sprint(i), TTL: time.Second, Shared: step == "read"}
				if len(held) > 0 && (!c.Shared || !held[0].Shared()) {
					f.want(f.do(c), Held, step)
					continue
				}
				l := f.do(c).Lease
				if l.Token <= newest || f.do(c).Lease.Token != l.Token {
					t.Fatalf("token %d came after %d, or its retry got another", l.Token, newest)
				}
				if len(held) == 0 {
					mark = l.Token
				}
				if c.Shared && l.Extras().Fence != mark {
					t.Fatalf("a reader shows %d to a fence that is at %d", l.Extras().Fence, mark)
				}
				held, newest = append(held, l), l.Token
			}
			var listed []Token
			f.Ascend("", "", func(l *Lease) bool { listed = append(listed, l.Token); return true })
			if !slices.EqualFunc(listed, held, func(token Token, l *Lease) bool { return token == l.Token }) {
				t.Fatalf("%v are listed, and %d held", listed, len(held))
			}
		}
	})
}

func TestAReaderExpiresAlone(t *testing.T) {
	f := upgradedFixture(t)
	short, long := f.share("x", "a", time.Second).Lease, f.share("x", "b", time.Hour).Lease
	f.advance(2 * time.Second)
	f.want(f.expire(long, term), NotCurrent, "the longer lease's expiry")
	f.want(f.expire(short, term), OK, "the shorter one's")
	f.want(f.do(&Renew{Name: "x", Token: long.Token}), OK, "the other's renewal")
	f.want(f.acquire("x", "c", time.Second), Held, "a writer")
}

func TestReadersAreBoundedAndListedInPages(t *testing.T) {
	f := upgradedFixture(t)
	for i := range valid.MaxReaders {
		f.want(f.share("x", fmt.Sprint(i), time.Second), OK, "a reader")
	}
	f.want(f.share("x", "more", time.Second), Held, "one too many")
	f.acquire("x/y", "other", time.Second)
	seen, after := 0, ""
	for more := true; more; {
		more = false
		f.Ascend("x", after, func(l *Lease) bool {
			seen, after, more = seen+1, l.Position(), true
			return seen%100 != 0
		})
	}
	if seen != valid.MaxReaders+1 {
		t.Errorf("the pages had %d leases", seen)
	}
}

func TestAnImageForOlderCodeKeepsTheLongestClaimOnEachName(t *testing.T) {
	f := upgradedFixture(t)
	f.share("shared", "a", time.Hour)
	f.share("shared", "b", time.Second)
	shortened := f.acquire("shortened", "c", 2*time.Hour).Lease
	f.do(&Update{Name: "shortened", Token: shortened.Token, TTL: time.Second})
	var ttls []time.Duration
	f.Image().AtMost(version.First).Ascend("", "", func(l *Lease) bool {
		if ttls = append(ttls, l.TTL.Round(time.Second)); l.extras != nil {
			t.Errorf("%s has %+v", l.Name(), l.extras)
		}
		return true
	})
	if want := []time.Duration{time.Hour, 2 * time.Hour}; !slices.Equal(ttls, want) {
		t.Errorf("the TTLs are %v, want %v", ttls, want)
	}
}

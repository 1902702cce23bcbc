package lease

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestListingsHaveEveryLeaseWhetherOrNotItWasSorted(t *testing.T) {
	f, random, held := newFixture(t), rand.New(rand.NewPCG(1, 1)), map[string]*Lease{}
	for step := range 20 * maxUnsorted {
		name := fmt.Sprint(random.IntN(3 * maxUnsorted))
		switch l := held[name]; {
		case l == nil:
			held[name] = f.acquire(name, "", time.Hour).Lease
		case step%2 == 0:
			held[name] = f.do(&Renew{Name: name, Token: l.Token}).Lease
		default:
			f.do(&Release{Name: name, Token: l.Token})
			delete(held, name)
		}
		if f.Len() != len(held) || len(f.unsorted.byToken) >= maxUnsorted {
			t.Fatalf("step %d: %d leases, %d of them unsorted; want %d", step, f.Len(), len(f.unsorted.byToken), len(held))
		}
		if step%(5*maxUnsorted) != 3*maxUnsorted {
			continue
		}
		var listed []*Lease
		f.Image().Ascend("", "", func(l *Lease) bool { listed = append(listed, l); return true })
		if !slices.Equal(listed, slices.SortedFunc(maps.Values(held), Compare)) {
			t.Fatalf("step %d: the listing of %d differs from the %d that are held", step, len(listed), len(held))
		}
	}
}

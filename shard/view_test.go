package shard

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure"
)

func TestSharesAreEvenAndMoveNothingBetweenWorkersThatStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shards := rapid.IntRange(1, 1000).Draw(t, "shards")
		v := newView(Group{Name: "g", Shards: shards})
		before := map[string]int{}
		for range 40 {
			name := fmt.Sprint("g/workers/", rapid.IntRange(0, 12).Draw(t, "worker"))
			_, leaves := before[name]
			if leaves {
				v.record(name, nil)
			} else {
				// Tokens of different ranges can be equal, or out of order.
				v.record(name, &tenure.Info{Token: rapid.Int64Range(1, 9).Draw(t, "token"), Value: strconv.Itoa(shards)})
			}
			after, total := map[string]int{}, 0
			for worker := range v.workers {
				after[worker] = v.share(worker)
				total += after[worker]
				if was, stays := before[worker]; stays && (leaves && after[worker] < was || !leaves && after[worker] > was) {
					t.Fatalf("%s went from %d to %d shards", worker, was, after[worker])
				}
			}
			if shares := slices.Sorted(maps.Values(after)); len(shares) > 0 && (total != shards || shares[len(shares)-1]-shares[0] > 1) {
				t.Fatalf("the shares of %d are %v", shards, shares)
			}
			before = after
		}
	})
}

func TestAdmission(t *testing.T) {
	for _, c := range []struct {
		name    string
		token   tenure.Token
		running bool
		want    admission
		err     error
	}{
		{"g/workers/older", 4, false, giveWay, nil},
		{"g/workers/younger", 6, false, undecided, nil},
		{"g/workers/older", 4, true, admitted, nil},
		{"g/workers/younger", 6, true, admitted, nil},
		{"g/shards/99", 6, false, undecided, ErrMismatch},
		{"g/shards/1", 6, false, undecided, ErrMismatch},
		{"g/workers/workers/of-a-nested-group", 4, false, admitted, nil},
		{"g/leader", 4, false, admitted, nil},
	} {
		v := newView(Group{Name: "g", Shards: 8})
		if c.running {
			v.record("g/shards/0", &tenure.Info{Token: 1, Value: "8"})
		}
		v.record(c.name, &tenure.Info{Token: c.token, Value: "100"})
		if got, err := v.admits(5); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

package shard

import (
	"slices"
	"testing"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

func TestLargestOfferFitsInAValue(t *testing.T) {
	shards := slices.Repeat([]int{MaxShards - 1}, maxOffer)
	if value := offerValue(shards); len(value) > valid.MaxValueBytes || !slices.Equal(parseOffer(value, MaxShards), shards) {
		t.Errorf("%d bytes: %s", len(value), value)
	}
}

func TestStrayWantsAndOffersAreIgnored(t *testing.T) {
	v := newView(Group{Name: "g", Shards: 8})
	for id, value := range map[string]string{"ours": "3 of 8", "a": "3 of 18", "b": "-3 of 8", "c": "8", "d": "", "workers/nested": "3 of 8"} {
		v.record("g/wants/"+id, &tenure.Info{Value: value})
	}
	if len(v.wants) != 1 || v.wants["ours"] != 3 || len(v.dissenters) > 0 {
		t.Errorf("wants %v, dissenters %v", v.wants, v.dissenters)
	}
	if got := parseOffer("7 8 -1 x 0", 8); !slices.Equal(got, []int{7, 0}) {
		t.Errorf("got %v", got)
	}
}

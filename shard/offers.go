package shard

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-lease/tenure"
)

// A worker that is short of shards holds GROUP/wants/ID, whose value says how
// many it lacks. A scout answers by holding GROUP/offers/ID, whose value lists
// free shards, and offers those to nobody else until the want is released. An
// offer is only advice: the worker must still acquire each shard.

const (
	// scouts is how many workers watch the shards. The second is there so that
	// moves go on while a dead first one's lease runs out.
	scouts = 2
	// maxOffer keeps the list within a lease's value of 4 KiB.
	maxOffer = 512
)

// wantValue has the layout too, so that a scout can tell its own group's wants.
func wantValue(lacks int, layout string) string { return fmt.Sprintf("%d of %s", lacks, layout) }

// parseWant returns how many shards to offer, which is none for another group's want.
func parseWant(value, layout string) int {
	number, ours := strings.CutSuffix(value, " of "+layout)
	lacks, err := strconv.Atoi(number)
	if !ours || err != nil {
		return 0
	}
	return min(max(lacks, 0), maxOffer)
}

func offerValue(offered []int) string { return strings.Trim(fmt.Sprint(offered), "[]") }

// parseOffer leaves out whatever is not one of the group's shards.
func parseOffer(value string, shards int) (offered []int) {
	for number := range strings.FieldsSeq(value) {
		if shard, err := strconv.Atoi(number); err == nil && shard >= 0 && shard < shards {
			offered = append(offered, shard)
		}
	}
	return offered
}

// ask holds a want until ctx ends, and sends its offer to w.offered. It sends
// nil when it has finished.
func (w *worker) ask(ctx context.Context, lacks int) error {
	defer func() { w.offered <- nil }()
	id := rand.Text()
	want := w.group.claim(wantsDir + id)
	want.Value = wantValue(lacks, w.group.layout())
	var watchErr error
	err := w.client.TryHold(ctx, want, func(ctx context.Context, _ *tenure.Lease) error {
		offered, err := w.awaitOffer(ctx, id)
		if watchErr = err; len(offered) > 0 {
			w.offered <- offered
			<-ctx.Done()
		}
		return nil
	})
	for _, err := range []error{err, watchErr} {
		if isPermanent(err) {
			return err
		}
	}
	pause(ctx, longPause) // Unless ctx has ended, something has failed.
	return nil
}

func (w *worker) awaitOffer(ctx context.Context, id string) ([]int, error) {
	for event, err := range w.client.Watch(ctx, w.group.prefix()+offersDir+id) {
		if err != nil {
			return nil, err
		}
		if event.Lease != nil {
			return parseOffer(event.Lease.Value, w.group.Shards), nil
		}
	}
	return nil, nil
}

// offer is a scout's answer to one want.
type offer struct {
	shards   []int
	withdraw context.CancelFunc
}

// scout keeps track of which free shards have been offered.
type scout struct {
	// offers are by the id of the want.
	offers   map[string]offer
	reserved []bool
	// next is where the search goes on. It moves, so that a shard which its asker
	// cannot take does not stand in the way of the others.
	next int
}

// forget withdraws each offer whose want is not among these.
func (s *scout) forget(wants map[string]int) {
	for id, o := range s.offers {
		if wants[id] == 0 {
			o.withdraw()
			delete(s.offers, id)
			for _, shard := range o.shards {
				s.reserved[shard] = false
			}
		}
	}
}

// reserve sets aside up to n shards that are neither held nor offered.
func (s *scout) reserve(n int, held []bool) (shards []int) {
	for i := 0; i < len(held) && len(shards) < n; i++ {
		if !held[s.next] && !s.reserved[s.next] {
			s.reserved[s.next] = true
			shards = append(shards, s.next)
		}
		s.next = (s.next + 1) % len(held)
	}
	return shards
}

// answerWants makes an offer for each want that has none, while shards are
// free. The second scout's come late, and so only if the first one's do not.
func (w *worker) answerWants(ctx context.Context, rank int) {
	delay := time.Duration(rank) * longPause
	w.scout.forget(w.view.wants)
	for id, lacks := range w.view.wants {
		if _, answered := w.scout.offers[id]; answered {
			continue
		}
		shards := w.scout.reserve(lacks, w.view.held)
		if len(shards) == 0 {
			return
		}
		ctx, withdraw := context.WithCancel(ctx)
		w.scout.offers[id] = offer{shards, withdraw}
		claim := w.group.claim(offersDir + id)
		claim.Value = offerValue(shards)
		w.tasks.Go(func() error {
			pause(ctx, delay)
			err := w.client.Lead(ctx, claim, func(ctx context.Context, _ *tenure.Lease) error {
				<-ctx.Done()
				return nil
			})
			if isPermanent(err) {
				return err
			}
			return nil
		})
	}
}

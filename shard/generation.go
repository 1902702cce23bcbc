package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tenure-lease/tenure"
)

// The newest generation that has a live worker runs, and the others stand by.
//
// A worker announces its generation by holding GROUP/workers/generation-G/ID,
// and workers of older ones leave when they see that. One of the first release
// overlooks the name, and works on until it is stopped. Announcements only
// decide whose turn it is. These rules keep two generations from overlapping:
//
//  1. A worker looks at the list of workers after it has joined, and leaves if
//     one is of another generation. Of two that join at once, at least one
//     therefore sees the other.
//  2. Work starts only on a shard that was granted while its worker was in that
//     list. So whoever works, or may start to, shows as a worker or as a shard.
//  3. After its look at the workers, a scout looks at the shards, and offers none
//     until no other generation holds any. In the other order, it could miss a
//     worker that took a shard and left the list between the two looks.

const (
	announcementMark = "generation-"
	generationMark   = " generation "
)

var errStandBy = errors.New("it is another generation's turn")

// layout is the value of a group's leases. At generation 0 it is the bare number
// of shards, which is all that workers of the first release agree with.
func (g Group) layout() string {
	if g.Generation == 0 {
		return strconv.Itoa(g.Shards)
	}
	return fmt.Sprint(g.Shards, generationMark, g.Generation)
}

// generationOf reads a layout. Whatever names no generation is of generation 0.
func generationOf(layout string) int {
	_, number, _ := strings.Cut(layout, generationMark)
	generation, _ := strconv.Atoi(number)
	return generation
}

// takeTurns announces the worker's generation, and calls join whenever it is
// that generation's turn.
func takeTurns(ctx context.Context, client leaser, group Group, join func(context.Context) error) error {
	announcement := group.claim(fmt.Sprint(workersDir, announcementMark, group.Generation, "/", rand.Text()))
	return client.Lead(ctx, announcement, func(ctx context.Context, _ *tenure.Lease) error {
		for {
			if err := awaitTurn(ctx, client, group); err != nil {
				return err
			}
			if err := join(ctx); !errors.Is(err, errStandBy) {
				return err
			}
			pause(ctx, retryPause)
		}
	})
}

// awaitTurn returns once no newer generation is announced, and no worker of
// another has joined.
func awaitTurn(ctx context.Context, client leaser, group Group) error {
	v, waited := newView(group), ""
	for event, err := range follow(ctx, client, group.prefix()+workersDir) {
		if err != nil {
			return err
		}
		if v.apply(event); !v.synced {
			continue
		}
		var why string
		switch {
		case len(v.newer) > 0:
			why = "standing by while a newer generation has workers"
		case len(v.foreignWorkers) > 0:
			why = "waiting for an older generation to stop"
		case waited != "":
			group.logger().Info("no worker of another generation is in the way")
			return nil
		default:
			return nil
		}
		if why != waited {
			group.logger().Info(why)
			waited = why
		}
	}
	return ctx.Err()
}

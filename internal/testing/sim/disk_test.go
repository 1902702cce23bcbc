package sim

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/durable/durabletest"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

func TestTheDiskKeepsTheContractOfARealOne(t *testing.T) {
	durabletest.Run(t, func(_ *testing.T, first durable.State) durabletest.Disk {
		d := newDisk(first.Identity)
		for id, genesis := range first.Ranges {
			d.found(id, genesis)
		}
		return testedDisk{d}
	})
}

type testedDisk struct{ *disk }

func (d testedDisk) Write(w *durable.Write) error    { return d.write(w) }
func (d testedDisk) Restart() (durable.State, error) { return d.load() }

func (d testedDisk) Stage(_ context.Context, rangeID int, index uint64, image *lease.Image) error {
	d.stage(rangeID, index, encode(image))
	return nil
}

func (d testedDisk) Chunks(rangeID int) (chunks []lease.Chunk, _ error) {
	history := d.ranges[rangeID].history
	for _, first := range slices.Sorted(maps.Keys(history)) {
		chunks = append(chunks, history[first])
	}
	return chunks, nil
}

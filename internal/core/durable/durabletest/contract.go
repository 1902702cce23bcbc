// Package durabletest holds every disk, real or simulated, to the contract of
// package durable.
package durabletest

import (
	"context"
	"fmt"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// Disk is a disk under test.
type Disk interface {
	Write(w *durable.Write) error
	Stage(ctx context.Context, rangeID int, index uint64, image *lease.Image) error
	// Restart cuts the power, and returns what a node would start from.
	// Staged images that were not adopted may be lost.
	Restart() (durable.State, error)
	// Chunks returns a range's history, oldest first.
	Chunks(rangeID int) ([]lease.Chunk, error)
}

// Run tests the disks that newDisk makes. It is given a founder's first state,
// or a joiner's, whose Ranges is empty. It may choose the node's id.
func Run(t *testing.T, newDisk func(t *testing.T, first durable.State) Disk) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			script := NewScript(seed)
			disk := newDisk(t, script.First())
			for step := range 120 {
				if step%8 == 0 {
					got, err := Recover(disk)
					if err != nil {
						t.Fatalf("after %d steps: %v", step, err)
					}
					if want := script.Want(); got != want {
						t.Fatalf("after %d steps the disk holds\n%s\nwant\n%s", step, got, want)
					}
				}
				if err := script.Step(disk); err != nil {
					t.Fatalf("step %d: %v", step, err)
				}
			}
		})
	}
}

// Recover restarts a disk, and describes what it holds as Script.Want does.
func Recover(disk Disk) (string, error) {
	state, err := disk.Restart()
	if err != nil {
		return "", err
	}
	history := make([][]lease.Chunk, len(state.Ranges))
	for id := range history {
		if history[id], err = disk.Chunks(id); err != nil {
			return "", err
		}
	}
	return describe(state, history), nil
}

package admission

import (
	"context"
	"time"
)

const (
	// scanBytes is how much a scan reads in one turn.
	scanBytes = 256 << 10
	// scanStall is how long a scan may keep a turn. One that takes longer is waiting
	// for the disk, which must not hold up every other request.
	scanStall = 20 * time.Millisecond
)

// Scan is a long read of the disk, done in bulk turns. One goroutine uses it.
type Scan struct {
	party *Party
	// left is how much more may be read in this turn.
	left int
	// stalled ends the turn, unless it is stopped first.
	stalled *time.Timer
	turn    *Turn
}

// Scan returns a scan for the party, which must be ended.
func (p *Party) Scan() *Scan { return &Scan{party: p} }

// Pace is called before working on so many bytes. It waits for a turn when one is due.
func (s *Scan) Pace(ctx context.Context, bytes int) error {
	if s.left -= bytes; s.turn != nil && s.left >= 0 {
		return nil
	}
	// The first turn costs what a small call does, since most scans are short.
	cost := bytes
	if s.turn != nil {
		cost = max(bytes, scanBytes)
	}
	s.End()
	turn, err := s.party.await(ctx, int(Bulk), cost, patience)
	if err == nil {
		s.left, s.turn, s.stalled = scanBytes-bytes, &turn, time.AfterFunc(scanStall, turn.End)
	}
	return err
}

// End gives up the scan's turn, if it has one.
func (s *Scan) End() {
	if s.turn != nil && s.stalled.Stop() {
		s.turn.End()
	}
	s.turn = nil
}

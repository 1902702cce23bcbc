package admission

import (
	"context"
	"time"
)

const (
	// scanBytes is how much a scan reads in one turn, unless that takes over scanTime.
	scanBytes, scanTime = 256 << 10, 5 * time.Millisecond
	// ScheduleBytes is what a search of a schedule counts as.
	ScheduleBytes = 2 << 10
	// scanStall is how long a scan may keep a turn. One that takes longer is waiting
	// for the disk, which must not hold up every other request.
	scanStall = 20 * time.Millisecond
)

// Scan is a long search, of the disk or of schedules, done in bulk turns. One goroutine uses it.
type Scan struct {
	party *Party
	// left is how much more may be read in this turn.
	left  int
	began time.Time
	// stalled ends the turn, unless it is stopped first.
	stalled *time.Timer
	turn    *Turn
}

// Scan returns a scan for the party, which must be ended.
func (p *Party) Scan() *Scan { return &Scan{party: p} }

// Pace is called before working on so many bytes. It waits for a turn when one is due.
func (s *Scan) Pace(ctx context.Context, bytes int) error {
	if s.left -= bytes; s.turn != nil && s.left >= 0 && time.Since(s.began) < scanTime {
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
		s.began = time.Now()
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

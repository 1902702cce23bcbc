package tokenfloor

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

var today = clock.WallOf(time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC))

func TestALaterJumpClearsAMillionGrantsASecond(t *testing.T) {
	for _, known := range []lease.Token{lease.Token(today.Add(time.Minute)), lease.Token(clock.MaxWall)} {
		if first, second := Jump(known, today), Jump(known, today.Add(time.Hour)); first < known+minJump || second < first+3600e6 {
			t.Errorf("from %d: %d, and an hour later %d", known, first, second)
		}
	}
}

func TestAWrongClockStillJumps(t *testing.T) {
	for _, now := range []clock.Wall{-1, 0, epoch, 1 << 62} {
		if got := Jump(1<<51, now); got < 1<<51+minJump || got > Max {
			t.Errorf("at %d the floor is %d", now, got)
		}
	}
}

func TestJumpsNeverUseUpTheTokens(t *testing.T) {
	known := lease.Token(clock.MaxWall)
	for restores := range 200 {
		next := Jump(known, today)
		if next < known+1e6 || next > Max || Jump(known, today.Add(time.Minute)) <= next {
			t.Fatalf("restore %d goes from %d to %d", restores, known, next)
		}
		known = next
	}
	if got := Jump(valid.MaxToken-1, today); got != valid.MaxToken-1 {
		t.Errorf("beyond the greatest floor, got %d", got)
	}
}

package admission

import (
	"testing"
	"time"
)

func TestALongScanLetsOthersInBetween(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		scan := c.NewParty("", "").Scan()
		c.running.Go(func() {
			defer scan.End()
			for scan.Pace(c.ctx, scanBytes/4) == nil && c.ctx.Err() == nil {
				time.Sleep(turnTime)
			}
		})
		time.Sleep(9*turnTime + turnTime/2)
		if waited := c.wait(c.NewParty("", ""), Bulk); waited < 1 || waited > 4 {
			t.Errorf("a call waited for %d pieces of a scan, which reads four in a turn", waited)
		}
	})
}

func TestAScanOfAStuckDiskLosesItsTurn(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		scan := c.NewParty("", "").Scan()
		defer scan.End()
		if err := scan.Pace(c.ctx, 1); err != nil {
			t.Fatal(err)
		}
		if waited := c.wait(c.NewParty("", ""), Bulk); waited != int(scanStall/turnTime) {
			t.Errorf("a call waited for %d turns", waited)
		}
	})
}

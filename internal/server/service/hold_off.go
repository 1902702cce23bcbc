package service

import (
	"context"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// ShortenHoldOff makes a restore's hold-off end within a time on every range, and
// returns what is left of it. It never makes one longer.
func (s *Service) ShortenHoldOff(ctx context.Context, within time.Duration) (left time.Duration, _ error) {
	caller := callerOf(ctx)
	calls := make([]*route.Call, len(s.engine.View().Leaders))
	for id := range calls {
		calls[id] = &route.Call{Caller: caller, Core: replica.Call{Request: &replica.ShortenHoldOff{Within: within}, Range: id}}
	}
	if err := s.do(ctx, calls...); err != nil {
		return 0, err
	}
	for _, c := range calls {
		left = max(left, c.Core.Reply.HoldOff)
	}
	s.config.Log.Info("the hold-off after a restore was limited", "within", within, "left", left, "by", caller.Name)
	return left, nil
}

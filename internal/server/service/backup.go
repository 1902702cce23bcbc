package service

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// catchUpTimeouts is how many election timeouts this node has to apply what
	// a leader already has, and catchUpPause how often it is asked.
	catchUpTimeouts = 5
	catchUpPause    = 5 * time.Millisecond
)

// Backup writes a backup file to w, in no newer a format than its reader knows.
func (s *Service) Backup(ctx context.Context, w io.Writer, knows version.Number) error {
	if err := callerOf(ctx).MayAdminister(); err != nil {
		return err
	}
	// Backups take turns, since each keeps a version of every table alive.
	if err := takeTurn(ctx, s.backups); err != nil {
		return err
	}
	defer func() { <-s.backups }()
	images, err := s.freeze(ctx, len(s.engine.View().Leaders))
	if err != nil {
		return err
	}
	// Catching up may have brought news of the caller's own key.
	if err := s.recheck(callerOf(ctx)); err != nil {
		return err
	}
	for i, image := range images {
		images[i] = image.AtMost(max(knows, version.First))
	}
	if err := s.config.Archive.WriteBackup(ctx, w, images); err != nil {
		return cmp.Or(context.Cause(ctx), refusal.Newf(refusal.Internal, "writing the backup: %v", err))
	}
	return nil
}

// catchUp returns once this node's registry has every change that was
// acknowledged before the call.
func (s *Service) catchUp(ctx context.Context) error {
	_, err := s.freeze(ctx, 1)
	return err
}

// freeze returns this node's images of the first ranges, each with all that was
// acknowledged before the call.
func (s *Service) freeze(ctx context.Context, ranges int) ([]*lease.Image, error) {
	reads := make([]*route.Call, ranges)
	for id := range reads {
		reads[id] = partition{rangeID: id}.list(access.Node, &replica.List{Limit: 1, Consistency: replica.ByIndex})
	}
	if err := s.do(ctx, reads...); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, catchUpTimeouts*s.config.Node.ElectionTimeout,
		refusal.Newf(refusal.Unavailable, "this node is too far behind the leader: ask another, or try again"))
	defer cancel()
	images := make([]*lease.Image, ranges)
	for id, read := range reads {
		var err error
		if images[id], err = s.freezeRange(ctx, id, &replica.Freeze{Applied: pageOf(read).Applied}); err != nil {
			return nil, err
		}
	}
	return images, nil
}

func (s *Service) freezeRange(ctx context.Context, id int, freeze *replica.Freeze) (*lease.Image, error) {
	done := make(chan *replica.Call, 1)
	submit := time.NewTimer(0)
	defer submit.Stop()
	for {
		select {
		case <-submit.C:
			s.engine.Submit(&replica.Call{Request: freeze, Range: id, Done: func(c *replica.Call) { done <- c }})
		case c := <-done:
			switch c.Reply.Outcome {
			case lease.OK:
				return freeze.Result.Image, nil
			case replica.Behind:
				submit.Reset(catchUpPause)
			default:
				return nil, refusal.Closing
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

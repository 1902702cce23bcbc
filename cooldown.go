package tenure

import (
	"context"
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/holder"
)

var errNoCooldown = &failure{ErrLost, "lease lost: it ended before its release arrived, and no cooldown of its own is running"}

// owesCooldown reports whether d's release asks for a cooldown that would not
// be over already.
func (l *Lease) owesCooldown(d *driver) bool {
	return l.client.now().Sub(l.granted) < d.cooldown
}

// confirmCooldown follows a release that was not seen to be accepted. An attempt
// whose reply was lost may have started the cooldown. An older server does not say
// so when the release is repeated, but shows it to a read.
func (l *Lease) confirmCooldown(ctx context.Context, d *driver) error {
	if d.refusal != nil || d.core.Result() == holder.Unreleased {
		return refused(l.name, d.refusal)
	}
	status, err := l.client.Get(ctx, l.name)
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whether the cooldown has started: %w", err)
	case status.Cooldown == nil || status.Cooldown.Token != l.token:
		return errNoCooldown
	}
	return nil
}

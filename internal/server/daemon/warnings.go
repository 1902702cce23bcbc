package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

const (
	checkEvery  = 5 * time.Second
	repeatEvery = 24 * time.Hour
)

// warning is something about the host that will stop the node unless someone acts.
type warning struct {
	level   slog.Level
	message string
	// about tells it from others with the same message.
	about string
	attrs []any
}

// logWarnings logs each warning when it first appears, and again every day that it lasts.
func logWarnings(ctx context.Context, log *slog.Logger, current func() []warning) {
	loggedAt := map[string]time.Time{}
	for {
		for _, w := range current() {
			if key := w.message + w.about; time.Since(loggedAt[key]) >= repeatEvery {
				loggedAt[key] = time.Now()
				log.Log(ctx, w.level, w.message, w.attrs...)
			}
		}
		select {
		case <-time.After(checkEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (d *Daemon) warnings() (all []warning) {
	if space, err := d.store.Space(); err == nil {
		all = diskWarnings(space, d.config.Data)
	}
	return append(all, certificateWarnings(d.certificates(), time.Now())...)
}

func (d *Daemon) certificates() []tlsfiles.Certificate {
	if d.tls == nil {
		return nil
	}
	return d.tls.Certificates()
}

func diskWarnings(space store.Space, dir string) []warning {
	if space.Free >= space.Low() {
		return nil
	}
	return []warning{{
		level: slog.LevelWarn, message: "the disk is nearly full, and the node stops when it is: make room",
		attrs: []any{"data", dir, "free_bytes", space.Free},
	}}
}

func certificateWarnings(certificates []tlsfiles.Certificate, now time.Time) (all []warning) {
	for _, c := range certificates {
		w := warning{
			level: slog.LevelError, about: string(c.Signature),
			attrs: []any{"file", c.File, "role", string(c.Role), "subject", c.Subject.String(), "expires", c.NotAfter},
		}
		switch {
		case now.After(c.NotAfter):
			w.message = "a certificate has expired, so new connections that rely on it fail: replace it"
		case now.Before(c.NotBefore):
			w.message = "a certificate is not valid yet, so new connections that rely on it fail: check the clock"
		case c.NotAfter.Sub(now) < tlsfiles.RenewWithin:
			w.level, w.message = slog.LevelWarn, "a certificate expires soon: replace it"
		default:
			continue
		}
		all = append(all, w)
	}
	return all
}

package service_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

// conn notes that its session was ended.
type conn struct{ interrupted atomic.Bool }

func (c *conn) Interrupt() { c.interrupted.Store(true) }

func wantOpen(t *testing.T, s *service.Service, secret string, code refusal.Code) {
	t.Helper()
	session, err := s.Open(t.Context(), secret, new(conn))
	if wantCode(t, err, code); err == nil {
		session.Close()
	}
}

// waitInLine claims a name that is held, and returns how that ends.
func waitInLine(ctx context.Context, s *service.Service, name string) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := s.Do(ctx, &replica.Acquire{Claim: lease.Claim{Name: name, TTL: time.Second}, Wait: time.Hour})
		ended <- err
	}()
	synctest.Wait()
	return ended
}

func TestSessionEndsWithItsKey(t *testing.T) {
	inBubble(t, 1, []registry.Key{keyOf("root", registry.Admin), keyOf("app", registry.Hold)}, func(t *testing.T, s *service.Service) {
		wantOpen(t, s, "", refusal.Unauthenticated)
		root, c := servicetest.As(t, s, "root"), new(conn)
		app, err := s.Open(t.Context(), "app", c)
		if err != nil {
			t.Fatal(err)
		}
		defer app.Close()
		change(root, t, s, acquire, "job")
		waiting := waitInLine(app.Context(), s, "job")
		wantCode(t, s.DeleteKey(app.Context(), "root"), refusal.PermissionDenied)
		wantCode(t, s.DeleteKey(root, "app"), refusal.OK)
		wantCode(t, <-waiting, refusal.Unauthenticated)
		wantOpen(t, s, "app", refusal.Unauthenticated)
		if synctest.Wait(); !c.interrupted.Load() || root.Err() != nil || s.Stats().Calls.Waiting != 0 {
			t.Errorf("interrupted: %v; the other session: %v; %+v", c.interrupted.Load(), root.Err(), s.Stats())
		}
	})
}

func TestCloseEndsEverySession(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, s *service.Service) {
		session, err := s.Open(t.Context(), "", new(conn))
		if err != nil {
			t.Fatal(err)
		}
		change(session.Context(), t, s, acquire, "job")
		waiting := waitInLine(session.Context(), s, "job")
		go s.Close()
		wantCode(t, <-waiting, refusal.Unavailable)
		wantOpen(t, s, "", refusal.Unavailable)
		session.Close()
	})
}

func TestOldSecretLastsForTheOverlapAndTheLeaseBeyondIt(t *testing.T) {
	inBubble(t, 1, []registry.Key{keyOf("root", registry.Admin), keyOf("app", registry.Hold)}, func(t *testing.T, s *service.Service) {
		root, old := servicetest.As(t, s, "root"), servicetest.As(t, s, "app")
		grant, err := s.Do(old, acquire("job"))
		if err != nil {
			t.Fatal(err)
		}
		waiting, began := waitInLine(old, s, "job"), time.Now()
		_, secret, err := s.RotateKey(root, "app", "", time.Minute)
		wantCode(t, err, refusal.OK)
		fresh := servicetest.As(t, s, secret)
		time.Sleep(30 * time.Second)
		_, _, err = s.RotateKey(root, "app", secret, time.Minute) // A retry gives no more time.
		wantCode(t, err, refusal.OK)
		wantOpen(t, s, "app", refusal.OK)
		if keys, _ := s.ListKeys(root); len(keys[0].OldSecrets) != 1 {
			t.Errorf("during the overlap: %+v", keys)
		}
		if wantCode(t, <-waiting, refusal.Unauthenticated); time.Since(began).Round(time.Second) != time.Minute {
			t.Errorf("the wait ended after %v", time.Since(began))
		}
		wantOpen(t, s, "app", refusal.Unauthenticated)
		_, err = s.Do(fresh, &replica.Renew{Name: "job", Token: grant.Core.Reply.Lease.Token})
		wantCode(t, err, refusal.OK)
		if keys, _ := s.ListKeys(root); len(keys[0].OldSecrets) != 0 {
			t.Errorf("after the overlap: %+v", keys)
		}
	})
}

func TestKeyCanEndItsOwnSecretAtOnce(t *testing.T) {
	inBubble(t, 1, []registry.Key{keyOf("root", registry.Admin)}, func(t *testing.T, s *service.Service) {
		root := servicetest.As(t, s, "root")
		for secret, overlap := range map[string]time.Duration{"short": 0, "": -time.Second, access.NewSecret(): 100 * 24 * time.Hour} {
			_, _, err := s.RotateKey(root, "root", secret, overlap)
			wantCode(t, err, refusal.InvalidArgument)
		}
		_, secret, err := s.RotateKey(root, "root", "", 0)
		wantCode(t, err, refusal.OK)
		<-root.Done()
		wantOpen(t, s, "root", refusal.Unauthenticated)
		wantOpen(t, s, secret, refusal.OK)
	})
}

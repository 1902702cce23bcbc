package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

const (
	// keysPause is the time between tries at learning the cluster's keys.
	keysPause = 100 * time.Millisecond
	// DefaultOverlap is how long a rotated key's old secret stays good, unless the caller says.
	DefaultOverlap = 24 * time.Hour
	maxOverlap     = 90 * 24 * time.Hour
)

// learnKeys catches up with the cluster's keys as soon as there is a leader, and
// records the server's first key if there are none.
func (s *Service) learnKeys(ctx context.Context) {
	for s.await(ctx, func(view *engine.View) bool { return view.Leaders[0] != 0 }) == nil {
		if keys, err := s.currentKeys(ctx); err == nil {
			s.keysCaughtUp.Store(true)
			if _, err := s.keyring.Identify(keys, access.Hash(s.config.AdminKey)); err != nil && s.config.AdminKey != "" {
				s.config.Log.Warn("the key in --admin-key-file is not used: the cluster has keys already, and it is not one of them, or has been rotated")
			}
			return
		}
		select {
		case <-time.After(keysPause):
		case <-ctx.Done():
			return
		}
	}
}

// currentKeys returns a registry that is up to date and has the first key, if
// the cluster was waiting for one.
func (s *Service) currentKeys(ctx context.Context) (*registry.Registry, error) {
	// An old copy with no keys must not bring back a first key that was deleted.
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	if first := s.keyring.First(s.engine.View().Registry); first != nil {
		if err := s.register(ctx, access.Node, registry.Change{AddKey: first}); err != nil {
			return nil, err
		}
		if err := s.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	return s.engine.View().Registry, nil
}

// keysToManage is currentKeys for a caller who may manage them.
func (s *Service) keysToManage(ctx context.Context) (*registry.Registry, error) {
	if err := callerOf(ctx).MayAdminister(); err != nil {
		return nil, err
	}
	keys, err := s.currentKeys(ctx)
	if err != nil {
		return nil, err
	}
	return keys, s.recheck(callerOf(ctx)) // Catching up may have brought news of the caller's own key.
}

// CreateKey adds a key. Its secret is returned this once.
func (s *Service) CreateKey(ctx context.Context, name string, role registry.Role, prefixes []string) (_ *registry.Key, secret string, _ error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, "", err
	}
	key, secret, err := access.NewKey(name, role, prefixes)
	if err != nil {
		return nil, "", refusal.Invalid(err)
	}
	if len(keys.Keys) == 0 {
		// The first key locks everyone else out for good, which no mere caller may do.
		return nil, "", refusal.Newf(refusal.FailedPrecondition, "this cluster does not use keys: restart a server with --admin-key-file to give it a first one")
	}
	if err := s.register(ctx, callerOf(ctx), registry.Change{AddKey: &key}); err != nil {
		return nil, "", err
	}
	s.config.Log.Info("a key was created", "key", key.Name, "role", key.Role, "by", callerOf(ctx).Name)
	return &key, secret, nil
}

// ListKeys returns the keys in order of name, with only those old secrets that are still good.
func (s *Service) ListKeys(ctx context.Context) ([]registry.Key, error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, err
	}
	sorted := slices.SortedFunc(slices.Values(keys.Keys), func(a, b registry.Key) int { return strings.Compare(a.Name, b.Name) })
	for i, key := range sorted {
		sorted[i].OldSecrets = key.OldSecretsAt(clock.WallOf(time.Now()))
	}
	return sorted, nil
}

// keyToManage finds the key that an administrator has named.
func (s *Service) keyToManage(ctx context.Context, name string) (*registry.Registry, registry.Key, error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, registry.Key{}, err
	}
	key, ok := keys.Key(name)
	if !ok {
		return nil, key, refusal.Newf(refusal.InvalidArgument, "name is %.100q, which is no key's: list the keys to see their names", name)
	}
	return keys, key, nil
}

// DeleteKey removes a key, which ends its sessions on every node.
func (s *Service) DeleteKey(ctx context.Context, name string) error {
	if _, _, err := s.keyToManage(ctx, name); err != nil {
		return err
	}
	// A key may delete itself, which ends ctx before the answer has come.
	if err := s.register(context.WithoutCancel(ctx), callerOf(ctx), registry.Change{DeleteKey: name}); err != nil {
		return err
	}
	s.config.Log.Info("a key was deleted", "key", name, "by", callerOf(ctx).Name)
	return nil
}

// RotateKey gives a key a new secret, a random one if secret is empty, and ends
// its earlier ones within overlap. Repeated with the same secret, it changes nothing.
func (s *Service) RotateKey(ctx context.Context, name, secret string, overlap time.Duration) (_ *registry.Key, newSecret string, _ error) {
	keys, key, err := s.keyToManage(ctx, name)
	if err != nil {
		return nil, "", err
	}
	if overlap < 0 || overlap > maxOverlap {
		return nil, "", refusal.Newf(refusal.InvalidArgument, "overlap is %v: give 0 to 90 days (2160h)", overlap)
	}
	secret = cmp.Or(secret, access.NewSecret())
	if err := access.CheckSecret(secret); err != nil {
		return nil, "", refusal.Invalid(err)
	}
	now := clock.WallOf(time.Now())
	change := registry.Change{RotateKey: &registry.Rotation{Name: name, From: key.Hash, To: access.Hash(secret), At: now, Until: now.Add(overlap)}}
	if keys, err = keys.With(change); err != nil {
		return nil, "", refusal.Newf(refusal.FailedPrecondition, "%v", err)
	}
	// A key may end its own secret, which ends ctx before the answer has come.
	if err := s.register(context.WithoutCancel(ctx), callerOf(ctx), change); err != nil {
		return nil, "", err
	}
	s.config.Log.Info("a key was rotated", "key", name, "overlap", overlap, "by", callerOf(ctx).Name)
	key, _ = keys.Key(name)
	return &key, secret, nil
}

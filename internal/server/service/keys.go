package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// keysPause is the time between tries at learning the cluster's keys.
const keysPause = 100 * time.Millisecond

// learnKeys catches up with the cluster's keys as soon as there is a leader, and
// records the server's first key if there are none.
func (s *Service) learnKeys(ctx context.Context) {
	for s.await(ctx, func(view *engine.View) bool { return view.Leaders[0] != 0 }) == nil {
		if keys, err := s.currentKeys(ctx); err == nil {
			s.keysCaughtUp.Store(true)
			if _, err := s.keyring.Identify(keys, access.Hash(s.config.AdminKey)); err != nil && s.config.AdminKey != "" {
				s.config.Log.Warn("the key in --admin-key-file is not used: the cluster has keys already, and it is not one of them")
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

// ListKeys returns the keys in order of name.
func (s *Service) ListKeys(ctx context.Context) ([]registry.Key, error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(keys.Keys), func(a, b registry.Key) int { return strings.Compare(a.Name, b.Name) }), nil
}

// keyToManage finds the key that an administrator has named.
func (s *Service) keyToManage(ctx context.Context, name string) (registry.Key, error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return registry.Key{}, err
	}
	key, ok := keys.Key(name)
	if !ok {
		return key, refusal.Newf(refusal.InvalidArgument, "name is %.100q, which is no key's: list the keys to see their names", name)
	}
	return key, nil
}

// DeleteKey removes a key, which ends its sessions on every node.
func (s *Service) DeleteKey(ctx context.Context, name string) error {
	if _, err := s.keyToManage(ctx, name); err != nil {
		return err
	}
	// A key may delete itself, which ends ctx before the answer has come.
	if err := s.register(context.WithoutCancel(ctx), callerOf(ctx), registry.Change{DeleteKey: name}); err != nil {
		return err
	}
	s.config.Log.Info("a key was deleted", "key", name, "by", callerOf(ctx).Name)
	return nil
}

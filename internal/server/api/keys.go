package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

// keysPause is the time between tries at learning the cluster's keys.
const keysPause = 100 * time.Millisecond

// learnKeys catches up with the cluster's keys as soon as there is a leader, and
// records the server's first key if there are none.
func (s *Server) learnKeys(ctx context.Context) {
	for s.await(ctx, func(view *engine.View) bool { return view.Leaders[0] != 0 }) == nil {
		if keys, err := s.currentKeys(ctx); err == nil {
			s.keysCaughtUp.Store(true)
			if _, refusal := s.keyring.Identify(keys, access.Hash(s.config.AdminKey)); refusal != nil && s.config.AdminKey != "" {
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
func (s *Server) currentKeys(ctx context.Context) (*registry.Registry, error) {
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
func (s *Server) keysToManage(ctx context.Context) (*registry.Registry, error) {
	if refusal := callerOf(ctx).MayAdminister(); refusal != nil {
		return nil, protoconv.Error(refusal)
	}
	keys, err := s.currentKeys(ctx)
	if err != nil {
		return nil, err
	}
	return keys, s.recheck(exchangeOf(ctx)) // Catching up may have brought news of the caller's own key.
}

func (s adminService) CreateKey(ctx context.Context, req *connect.Request[tenurev1.CreateKeyRequest]) (*connect.Response[tenurev1.CreateKeyResponse], error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, err
	}
	key, secret, err := access.NewKey(req.Msg.Name, registry.Role(req.Msg.Role), req.Msg.Prefixes)
	if err != nil {
		return nil, protoconv.Error(protoconv.Invalid(err))
	}
	if len(keys.Keys) == 0 {
		// The first key locks everyone else out for good, which no mere caller may do.
		return nil, protoconv.Errorf(connect.CodeFailedPrecondition, "this cluster does not use keys: restart a server with --admin-key-file to give it a first one")
	}
	if err := s.register(ctx, callerOf(ctx), registry.Change{AddKey: &key}); err != nil {
		return nil, err
	}
	s.config.Log.Info("a key was created", "key", key.Name, "role", key.Role, "by", callerOf(ctx).Name)
	return connect.NewResponse(&tenurev1.CreateKeyResponse{Key: shownKey(key), Secret: secret}), nil
}

func (s adminService) ListKeys(ctx context.Context, _ *connect.Request[tenurev1.ListKeysRequest]) (*connect.Response[tenurev1.ListKeysResponse], error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, err
	}
	res := &tenurev1.ListKeysResponse{}
	for _, key := range keys.Keys {
		res.Keys = append(res.Keys, shownKey(key))
	}
	slices.SortFunc(res.Keys, func(a, b *tenurev1.Key) int { return strings.Compare(a.Name, b.Name) })
	return connect.NewResponse(res), nil
}

func (s adminService) DeleteKey(ctx context.Context, req *connect.Request[tenurev1.DeleteKeyRequest]) (*connect.Response[tenurev1.DeleteKeyResponse], error) {
	keys, err := s.keysToManage(ctx)
	if err != nil {
		return nil, err
	}
	name := req.Msg.Name
	if _, ok := keys.Key(name); !ok {
		return nil, protoconv.Errorf(connect.CodeInvalidArgument, "name is %.100q, which is no key's: list the keys to see their names", name)
	}
	// A key may delete itself, which ends ctx before the answer has come.
	if err := s.register(context.WithoutCancel(ctx), callerOf(ctx), registry.Change{DeleteKey: name}); err != nil {
		return nil, err
	}
	s.config.Log.Info("a key was deleted", "key", name, "by", callerOf(ctx).Name)
	return connect.NewResponse(&tenurev1.DeleteKeyResponse{}), nil
}

func shownKey(k registry.Key) *tenurev1.Key {
	return &tenurev1.Key{Name: k.Name, Role: string(k.Role), Prefixes: k.Prefixes, CreatedAt: protoconv.Timestamp(k.CreatedAt)}
}

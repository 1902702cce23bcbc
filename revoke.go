package tenure

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Revoke refuses a lease's further renewals. Its holder learns at the next one, and
// the name is free when it releases or its time runs out, so no two holders
// overlap. It returns [ErrLost] if token is not current.
//
// why needs a Reason. Its By is host:pid unless set; where keys are in use, the
// key's name is recorded instead.
func (c *Client) Revoke(ctx context.Context, name string, token Token, why Revocation) error {
	return c.revoke(ctx, name, token, why, false)
}

// ForceRevoke is like [Client.Revoke], but frees the name at once, while its holder
// may still be working. Only a fence then keeps that holder and the next apart.
func (c *Client) ForceRevoke(ctx context.Context, name string, token Token, why Revocation) error {
	return c.revoke(ctx, name, token, why, true)
}

func (c *Client) revoke(ctx context.Context, name string, token Token, why Revocation, force bool) error {
	var noReason error
	if strings.TrimSpace(why.Reason) == "" {
		noReason = errors.New("reason is empty: say why, for the holder and for history")
	}
	if err := invalid(valid.Name(name), valid.Token(token), noReason, valid.Label("reason", why.Reason), valid.Label("by", why.By)); err != nil {
		return err
	}
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	req := &tenurev1.RevokeRequest{Name: name, Token: token, Reason: why.Reason, By: cmp.Or(why.By, c.holder), Force: force}
	if _, err := rpc.Call(ctx, c.rpc, rpc.Server.Revoke, req); err != nil {
		return aboutLease(c.callError(ctx, err), name, token)
	}
	return nil
}

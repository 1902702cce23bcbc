// Package protoconv converts between the service's plain types and protobuf
// messages, for clients and for peers. It decides nothing.
package protoconv

import (
	"errors"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Refusal converts the error of a call. It is nil for nil.
func Refusal(err error) *tenurev1.Refusal {
	r := refusal.As(err)
	if r == nil {
		return nil
	}
	return &tenurev1.Refusal{
		Code: uint32(r.Code), Message: r.Message, Held: Lease(r.Held), Cooldown: Cooldown(r.Cooldown), HoldOff: Duration(r.HoldOff),
		Revocation: revocation(r.Revocation), Settled: settled(r.Settlement),
	}
}

func parseRefusal(r *tenurev1.Refusal) *refusal.Error {
	return &refusal.Error{
		Code: refusal.Code(r.Code), Message: r.Message, Held: parseLease(r.Held), Cooldown: parseCooldown(r.Cooldown), HoldOff: r.HoldOff.AsDuration(),
		Revocation: parseRevocation(r.Revocation), Settlement: parseSettled(r.Settled),
	}
}

// Error turns a refusal into a Connect error that carries it as a detail. Any
// other error is returned as it is.
func Error(err error) error {
	r, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return err
	}
	converted := connect.NewError(connect.Code(r.Code), errors.New(r.Message))
	if detail, err := connect.NewErrorDetail(Refusal(r)); err == nil {
		converted.AddDetail(detail)
	}
	return converted
}

// ParseError turns an error that a peer sent into a refusal. Any other is returned as it is.
func ParseError(err error) error {
	if sent, ok := errors.AsType[*connect.Error](err); ok && connect.IsWireError(sent) {
		return &refusal.Error{Code: refusal.Code(sent.Code()), Message: sent.Message()}
	}
	return err
}

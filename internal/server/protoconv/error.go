// Package protoconv turns requests into calls to the core, checks them, and turns
// the core's replies into messages.
package protoconv

import (
	"errors"
	"fmt"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Refusef makes a refusal.
func Refusef(code connect.Code, format string, args ...any) *tenurev1.Refusal {
	return &tenurev1.Refusal{Code: uint32(code), Message: fmt.Sprintf(format, args...)}
}

// Errorf makes an error that carries its refusal as a detail.
func Errorf(code connect.Code, format string, args ...any) error {
	return Error(Refusef(code, format, args...))
}

// Error returns r as an error that carries it as a detail, or nil for nil.
func Error(r *tenurev1.Refusal) error {
	if r == nil {
		return nil
	}
	err := connect.NewError(connect.Code(r.Code), errors.New(r.Message))
	if detail, detailErr := connect.NewErrorDetail(r); detailErr == nil {
		err.AddDetail(detail)
	}
	return err
}

// Invalid returns the first of errs that is not nil as a refusal of bad input, or nil.
func Invalid(errs ...error) *tenurev1.Refusal {
	for _, err := range errs {
		if err != nil {
			return Refusef(connect.CodeInvalidArgument, "%v", err)
		}
	}
	return nil
}

// Is reports whether r is a refusal with this code.
func Is(r *tenurev1.Refusal, code connect.Code) bool { return r.GetCode() == uint32(code) }

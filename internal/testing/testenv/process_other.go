//go:build !linux

package testenv

import (
	"syscall"
	"testing"
)

func holdForks() (release func()) { return func() {} }

func serverAttr(testing.TB, string, syscall.Signal) *syscall.SysProcAttr { return nil }

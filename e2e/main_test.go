//go:build unix

// Package e2e tests the built tenure command, with real processes.
package e2e

import (
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

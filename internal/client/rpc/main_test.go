package rpc_test

import (
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

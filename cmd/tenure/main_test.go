package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// TestMain puts this program on the tests' PATH as tenure.
func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	testscript.Main(m, map[string]func(){"tenure": main})
}

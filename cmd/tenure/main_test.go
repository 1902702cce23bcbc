package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this program on the tests' PATH as tenure.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": main})
}

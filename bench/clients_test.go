package main

import (
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
)

// So short a run shows only that each program still works with its client, and counts what it should.
func TestClientCosts(t *testing.T) {
	clientenv.Python(t)
	clientenv.Node(t)
	o, err := parseFlags([]string{"-suite=clients", "-rounds=1", "-shrink=100"})
	if err != nil {
		t.Fatal(err)
	}
	l, err := newLab(o)
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	found, err := clientCosts(t.Context(), l)
	if err != nil {
		t.Fatal(err)
	}
	found.summarise()
	for _, client := range foreignClients {
		for _, what := range []string{"threads", "timers"} {
			if r := found.find(what+" with 100 leases of 10 s", 1, client.name); r == nil || r.Median < 1 || r.Median >= 100 {
				t.Errorf("%s: want some %s, but not one for each lease: %+v", client.name, what, r)
			}
		}
	}
}

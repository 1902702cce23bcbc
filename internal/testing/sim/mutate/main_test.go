package main

import "testing"

func TestEveryFaultStillApplies(t *testing.T) {
	for _, m := range mutations {
		if _, err := m.source("../../../.."); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}

func TestAFaultWhoseTextIsGoneIsAnError(t *testing.T) {
	if _, err := (mutation{file: "main.go", sound: "no such text"}).source("."); err == nil {
		t.Error("it was applied")
	}
}

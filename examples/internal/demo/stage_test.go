//go:build unix

package demo

import (
	"errors"
	"testing"
)

func TestAStoryEndsAtItsFirstErrorAndTakesItsProcessesWithIt(t *testing.T) {
	var sleeper *Process
	wrong, wentOn := errors.New("wrong"), false
	err := perform(t.Context(), func(s *Stage) {
		sleeper = s.StartProgram("sh", "sh", "-c", "echo up; exec sleep 600")
		sleeper.Await("^up$")
		if s.Say("the next scene"); sleeper.Printed("^up$") {
			t.Error("a line of the last scene counts in this one")
		}
		s.Check(wrong)
		wentOn = true
	})
	if !errors.Is(err, wrong) || wentOn {
		t.Errorf("got %v, and the story went on: %t", err, wentOn)
	}
	<-sleeper.exited
}

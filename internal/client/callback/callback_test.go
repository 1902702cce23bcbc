package callback

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestFloodOfRoutineCallsLeavesRoomAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []error
		q := Queue{Name: "hook", Report: func(err error) { reports = append(reports, err) }}
		stuck := make(chan struct{})
		q.Add(func() { <-stuck }, false)
		synctest.Wait()
		made := map[bool]int{}
		for _, routine := range []bool{true, false} {
			for range MaxWaiting {
				q.Add(func() { made[routine]++ }, routine)
			}
		}
		close(stuck)
		q.Flush(time.Now().Add(time.Second))
		if made[true] != MaxWaiting/2 || made[false] != MaxWaiting/2 || fmt.Sprint(reports) != "[hook was too slow, and missed 65536 calls]" {
			t.Errorf("made %v, and reported %v", made, reports)
		}
	})
}

func TestCallsGoOnInOrderAfterOneEndsItsGoroutine(t *testing.T) {
	var q Queue
	var made []int
	for i, end := range []func(){func() { panic("oops") }, runtime.Goexit, func() {}} {
		q.Add(func() {
			made = append(made, i)
			end()
		}, false)
	}
	if q.Flush(time.Now().Add(time.Minute)); fmt.Sprint(made) != "[0 1 2]" {
		t.Errorf("made %v", made)
	}
}

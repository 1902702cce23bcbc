package engine

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/node"
)

func TestAPanicInATurnEndsTheProcess(t *testing.T) {
	const variable, words = "ENGINE_TEST_PANIC", "an impossible state"
	fault := func(*node.Node) { panic(words) }
	places := map[string]func(*Engine){
		"the engine's goroutine": func(e *Engine) { e.post(fault) },
		"a goroutine that recovers, as an HTTP handler's does": func(e *Engine) {
			defer func() { _ = recover() }()
			e.loop.handOver(fault)
		},
	}
	if provoke := places[os.Getenv(variable)]; provoke != nil {
		inBubble(t, func(_ *testing.T, e *Engine, _ disk) {
			provoke(e)
			time.Sleep(time.Minute)
		})
		return
	}
	for place := range places {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=20s")
		child.Env = append(os.Environ(), variable+"="+place)
		if out, err := child.CombinedOutput(); err == nil || !strings.HasPrefix(string(out), "panic: "+words) {
			t.Errorf("on %s: the process ended with %v, and said %.100q", place, err, out)
		}
	}
}

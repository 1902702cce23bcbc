//go:build unix

// Package demo stages the examples: it starts their processes, shows what those
// print, and kills or freezes them on cue. A real program needs none of it.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenure-lease/tenure/embedded"
)

// A Part is what one process of an example does. Its context ends on SIGTERM.
type Part func(ctx context.Context, args []string) error

// serverArg makes a copy of the program a Tenure server.
const serverArg = "-server"

// Main tells story, or plays part in a copy that the story has started.
func Main(story func(*Stage), part Part) {
	log.SetFlags(0)
	if err := run(story, part, os.Args[1:]); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(story func(*Stage), part Part, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	switch {
	case len(args) == 0:
		// The story cleans up when its reader has gone. A part must not listen
		// for this signal, which also comes of a write to a killed peer's socket.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGPIPE)
		defer stop()
		return perform(ctx, story)
	case os.Getenv(stagedVariable) == "":
		return errors.New("this example takes no arguments")
	case args[0] == serverArg:
		return serve(ctx, args[1], args[2])
	default:
		return part(ctx, args)
	}
}

func serve(ctx context.Context, dir, addr string) error {
	node, err := embedded.Start(embedded.Config{Data: dir, Listen: addr})
	if err != nil {
		return err
	}
	defer node.Close()
	if err := node.Ready(ctx); err != nil {
		return err
	}
	fmt.Println("ready at", addr)
	<-ctx.Done()
	return nil
}

// FreezeSelf stops the calling process at exactly this point, until it is thawed.
func FreezeSelf() {
	thawed := make(chan os.Signal, 1)
	signal.Notify(thawed, syscall.SIGCONT)
	defer signal.Stop(thawed)
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
	<-thawed
}

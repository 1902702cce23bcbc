package main

import (
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/logqueue"
)

// queueStderr is for a command that grants or holds leases, which must go on
// when stderr stalls or its reader leaves. main flushes the queue. Other commands
// wait for their reader, and end quietly with it, as in "tenure list | head".
func queueStderr(cmd *cobra.Command) *logqueue.Writer {
	survive(syscall.SIGPIPE)
	stderr := logqueue.NewWriter(os.Stderr)
	cmd.Root().SetErr(stderr)
	log.SetOutput(stderr) // net/http's client logs there, from a connection's only reader.
	return stderr
}

// survive catches a signal and does nothing. Ignoring it would not do: a child
// would inherit that.
func survive(sig os.Signal) { signal.Notify(make(chan os.Signal, 1), sig) }

// becomeNode readies the process to run nodes, and returns log, which must write
// to os.Stderr, behind the queue.
func becomeNode(cmd *cobra.Command, log *slog.Logger) *slog.Logger {
	// Log rotation and certificate renewal send this by habit. They also send
	// SIGUSR1 and SIGUSR2, which every Go program survives.
	survive(syscall.SIGHUP)
	log = queueStderr(cmd).Logger(log)
	slog.SetDefault(log)
	return log
}

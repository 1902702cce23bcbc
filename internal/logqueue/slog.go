package logqueue

import (
	"context"
	"log/slog"
	"time"
)

const droppedMessage = "lines were dropped while the log was stalled or failing"

// Logger returns a logger that reaches log through q. Values are formatted later,
// so a slice, map or pointer must not change once it has been logged.
func (q *Queue) Logger(log *slog.Logger) *slog.Logger {
	return slog.New(handler{queue: q, next: log.Handler(), root: log.Handler()})
}

// Ensure returns log and its queue, having put it behind a new one if it had none.
func Ensure(log *slog.Logger) (*slog.Logger, *Queue) {
	if h, ok := log.Handler().(handler); ok {
		return log, h.queue
	}
	q := new(Queue)
	return q.Logger(log), q
}

type handler struct {
	queue *Queue
	// root is next without the attributes and groups that were added here.
	next, root slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	ctx, record = context.WithoutCancel(ctx), record.Clone()
	h.queue.add(line{report: h.report, write: func() error { return h.next.Handle(ctx, record) }})
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.next = h.next.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.next = h.next.WithGroup(name)
	return h
}

// report ignores the log's level, since lines of any level may be missing.
func (h handler) report(dropped int) error {
	record := slog.NewRecord(time.Now(), slog.LevelWarn, droppedMessage, 0)
	record.AddAttrs(slog.Int("count", dropped))
	return h.root.Handle(context.Background(), record)
}

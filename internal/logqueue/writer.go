package logqueue

import (
	"bytes"
	"fmt"
	"io"
)

// A Writer queues each Write as one line.
type Writer struct {
	*Queue
	to io.Writer
}

// NewWriter returns a writer to w, with a queue of its own.
func NewWriter(w io.Writer) *Writer { return &Writer{new(Queue), w} }

// Write never waits and never fails.
func (w *Writer) Write(p []byte) (int, error) {
	text := bytes.Clone(p)
	w.add(line{report: w.report, write: func() error {
		_, err := w.to.Write(text)
		return err
	}})
	return len(p), nil
}

func (w *Writer) report(dropped int) error {
	_, err := fmt.Fprintf(w.to, "tenure: %s: %d\n", droppedMessage, dropped)
	return err
}

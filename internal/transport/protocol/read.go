package protocol

import (
	"bufio"
	"io"
)

// Next reads so many bytes, which are valid until the next read. If they fit in
// the reader's buffer, they are not copied.
func Next(in *bufio.Reader, size int) ([]byte, error) {
	if size > in.Size() {
		data := make([]byte, size)
		_, err := io.ReadFull(in, data)
		return data, err
	}
	data, err := in.Peek(size)
	_, _ = in.Discard(len(data)) // They are there.
	return data, err
}

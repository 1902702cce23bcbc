package redis

import (
	"bufio"
	"bytes"
	"errors"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	maxRequestBytes = 128 << 10
	maxArguments    = 256
	// maxInlineBytes is for a command typed as a line.
	maxInlineBytes = 1 << 10
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
)

// errHTTP ends a connection before the body of a request is read. Any web page
// can have a browser post lines of its choosing to a port.
var errHTTP = errors.New("the client speaks HTTP")

// readRequest returns a command and its arguments, or none for an empty request.
// It has reserve allow the memory first. The library's own reader is not used for
// arrays, since it reads whatever length is declared, and panics on some.
func readRequest(in *bufio.Reader, reserve func(bytes int) error) ([]string, error) {
	first, err := in.Peek(1)
	switch {
	case err != nil:
		return nil, err
	case first[0] == tlsHandshake:
		return nil, invalid("this port does not speak TLS: turn it off in the client, or give the server --tls-cert")
	case first[0] == '$':
		return nil, invalid("Protocol error: a request is an array, or a line of words")
	case first[0] != '*':
		return readInline(in)
	}
	count, err := readLength(in, '*')
	if err != nil {
		return nil, err
	}
	if count > maxArguments {
		return nil, invalid("the request has %d arguments: the limit is %d", count, maxArguments)
	}
	args, total := make([]string, count), 0
	for i := range args {
		size, err := readLength(in, '$')
		if err != nil {
			return nil, err
		}
		if total += size; total > maxRequestBytes {
			return nil, invalid("the request is longer than %d bytes, which is the limit: %s", maxRequestBytes, keyLimits)
		}
		if err := reserve(2 * total); err != nil { // Once as it is read, and once as strings.
			return nil, err
		}
		if args[i], err = readBulk(in, size); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func readLine(in *bufio.Reader) ([]byte, error) {
	line, err := in.ReadSlice('\n')
	if len(line) > maxInlineBytes {
		return nil, invalid("Protocol error: a line is longer than %d bytes", maxInlineBytes)
	}
	return line, err
}

func readLength(in *bufio.Reader, mark byte) (int, error) {
	line, err := readLine(in)
	if err != nil {
		return 0, err
	}
	digits, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, err := strconv.ParseUint(string(digits), 10, 30)
	if line[0] != mark || !ended || err != nil {
		return 0, invalid("Protocol error: expected '%c' and a length, got %.20q", mark, line)
	}
	return int(n), nil
}

func readBulk(in *bufio.Reader, size int) (string, error) {
	data, err := protocol.Next(in, size+len("\r\n"))
	if err != nil {
		return "", err
	}
	if string(data[size:]) != "\r\n" {
		return "", invalid("Protocol error: an argument is not of the length that was given")
	}
	return string(data[:size]), nil
}

func readInline(in *bufio.Reader) ([]string, error) {
	line, err := readLine(in)
	if err != nil {
		return nil, err
	}
	if words := bytes.Fields(line); len(words) == 3 && bytes.HasPrefix(words[2], []byte("HTTP/")) || bytes.HasPrefix(line, []byte("POST ")) {
		return nil, errHTTP
	}
	_, words, _, _, err := redcon.ReadNextCommand(line, nil)
	if err != nil {
		return nil, invalid("%v", err)
	}
	if len(words) > maxArguments {
		return nil, invalid("the request has %d arguments: the limit is %d", len(words), maxArguments)
	}
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = string(word)
	}
	return args, nil
}

// sizeOf is about how many bytes a reply takes.
func sizeOf(r reply.Reply) int {
	size := stringHeaderBytes
	switch r := r.(type) {
	case reply.Status:
		size += len(r)
	case reply.Error:
		size += len(r)
	case reply.Bulk:
		size += len(r)
	case reply.Array:
		for _, item := range r {
			size += sizeOf(item)
		}
	}
	return size
}

// encode appends a reply in the client's protocol. The library knows only RESP2.
func (c *conn) encode(out []byte, r reply.Reply) []byte {
	var items []reply.Reply
	switch r := r.(type) {
	case reply.Status:
		return redcon.AppendString(out, string(r))
	case reply.Error:
		return redcon.AppendError(out, string(r))
	case reply.Integer:
		return redcon.AppendInt(out, int64(r))
	case reply.Bulk:
		return redcon.AppendBulkString(out, string(r))
	case reply.Null, reply.NullArray:
		if c.resp3 {
			return append(out, "_\r\n"...)
		}
		if r == (reply.Null{}) {
			return redcon.AppendNull(out)
		}
		return redcon.AppendArray(out, -1)
	case reply.Array:
		out, items = redcon.AppendArray(out, len(r)), r
	case reply.Map:
		if items = r; c.resp3 {
			out = append(strconv.AppendInt(append(out, '%'), int64(len(r)/2), 10), "\r\n"...)
		} else {
			out = redcon.AppendArray(out, len(r))
		}
	}
	for _, item := range items {
		out = c.encode(out, item)
	}
	return out
}

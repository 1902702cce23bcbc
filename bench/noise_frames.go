package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// frames has half of its connections send pings, and half begin requests and
// cancel them at once. Each burst that is sent counts as a call that was done.
func (n *noise) frames(ctx context.Context) error {
	const burst = 256
	var head bytes.Buffer
	fields := hpack.NewEncoder(&head)
	for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", "/healthz"}} {
		if err := fields.WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true}); err != nil {
			return err
		}
	}
	return n.flood(ctx, func(ctx context.Context, i int) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Endpoints[i/2%len(n.Endpoints)])
		if err != nil {
			return err
		}
		defer conn.Close()
		// Or the load would spend its time on filling the kernel's buffers.
		err = conn.(*net.TCPConn).SetWriteBuffer(16 << 10)
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		out := bytes.NewBufferString(http2.ClientPreface)
		framer := http2.NewFramer(out, nil)
		err = errors.Join(err, framer.WriteSettings())
		for stream := uint32(1); err == nil; {
			for range burst {
				if i%2 == 0 {
					err = errors.Join(err, framer.WritePing(false, [8]byte{}))
					continue
				}
				request := http2.HeadersFrameParam{StreamID: stream, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true}
				err = errors.Join(err, framer.WriteHeaders(request), framer.WriteRSTStream(stream, http2.ErrCodeCancel))
				stream += 2
			}
			if err == nil {
				if _, err = out.WriteTo(conn); err == nil {
					n.record(nil)
				}
			}
		}
		if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return errRefused
		}
		return err
	})
}

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure"
)

// The loads in this file speak HTTP themselves, and throw answers away unparsed,
// so that the cores go to the nodes and no client library holds them back.

const (
	leaseService = "/tenure.v1.LeaseService/"
	adminService = "/tenure.v1.AdminService/"
	// largestBody is just within what a node accepts.
	largestBody = 4_000_000
	// streamsPerConnection is within what any HTTP/2 server allows.
	streamsPerConnection = 100
)

var largestValue = strings.Repeat("v", 4<<10)

// wire is one connection to one node.
type wire struct {
	*http.Transport
	addr string
}

// wires spreads connections over the nodes. Each is made when first used.
func (n *noise) wires(count int, http2 bool) []wire {
	all := make([]wire, count)
	for i := range all {
		t := &http.Transport{DisableCompression: true, MaxConnsPerHost: 1, Protocols: new(http.Protocols)}
		t.Protocols.SetHTTP1(!http2)
		t.Protocols.SetUnencryptedHTTP2(http2)
		all[i] = wire{t, n.Endpoints[i%len(n.Endpoints)]}
	}
	return all
}

// open returns the body of an answer of 200. With no body to send, it is a GET.
func (w wire) open(ctx context.Context, path string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+w.addr+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := w.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusRequestEntityTooLarge {
		return nil, errRefused
	}
	return nil, fmt.Errorf("%s: %s: %s", path, response.Status, bytes.TrimSpace(reason))
}

func drain(body io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

func contentType(name string) http.Header { return http.Header{"Content-Type": {name}} }

// call makes a unary call in JSON.
func (w wire) call(ctx context.Context, path, request string) (io.ReadCloser, error) {
	return w.open(ctx, path, contentType("application/json"), strings.NewReader(request))
}

// stream sends one message in Connect's streaming protocol, and calls heard for
// each that comes back.
func (w wire) stream(ctx context.Context, path string, message []byte, heard func()) error {
	const endOfStream = 2
	head := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	body, err := w.open(ctx, path, contentType("application/connect+proto"), io.MultiReader(bytes.NewReader(head), bytes.NewReader(message)))
	if err != nil {
		return err
	}
	defer body.Close()
	for in := bufio.NewReader(body); ; heard() {
		var head [5]byte
		if _, err := io.ReadFull(in, head[:]); err != nil {
			return err
		}
		if head[0]&endOfStream != 0 {
			return streamError(in)
		}
		if _, err := in.Discard(int(binary.BigEndian.Uint32(head[1:]))); err != nil {
			return err
		}
	}
}

func streamError(in io.Reader) error {
	var end struct {
		Error struct{ Code, Message string }
	}
	switch err := json.NewDecoder(in).Decode(&end); {
	case err != nil || end.Error.Code == "":
		return err
	case end.Error.Code == "resource_exhausted":
		return errRefused
	}
	return fmt.Errorf("%s: %s", end.Error.Code, end.Error.Message)
}

// floodJSON gives each caller a connection, and one of the paths.
func (n *noise) floodJSON(ctx context.Context, request string, paths ...string) error {
	wires := n.wires(n.Size, false)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		return drain(wires[i].call(ctx, paths[i%len(paths)], request))
	})
}

const wholePage = `{"prefix": "full/", "pageSize": 1000}`

func (n *noise) list(ctx context.Context) error {
	if err := n.fill(ctx, ""); err != nil {
		return err
	}
	return n.floodJSON(ctx, wholePage, leaseService+"List")
}

func (n *noise) poll(ctx context.Context) error {
	if err := n.fill(ctx, largestValue); err != nil {
		return err
	}
	return n.floodJSON(ctx, `{"prefix": "full/"}`, leaseService+"Poll")
}

// slowReaders ask once each. A call is done when its answer begins.
func (n *noise) slowReaders(ctx context.Context) error {
	if err := n.fill(ctx, largestValue); err != nil {
		return err
	}
	for _, w := range n.wires(n.Size, false) {
		go func() {
			n.open.Add(1)
			defer n.open.Add(-1)
			body, err := w.call(ctx, leaseService+"List", wholePage)
			for n.record(err); err == nil; time.Sleep(250 * time.Millisecond) {
				_, err = io.CopyN(io.Discard, body, 1<<10)
			}
		}()
	}
	return n.last(ctx)
}

// watchers counts each event as a call that was done.
func watchers(match bool) func(*noise, context.Context) error {
	return func(n *noise, ctx context.Context) error {
		wires := n.wires((n.Size+streamsPerConnection-1)/streamsPerConnection, true)
		// Each has begun once it has had an event or a refusal.
		var beginning sync.WaitGroup
		begun := make([]func(), n.Size)
		for i := range begun {
			beginning.Add(1)
			begun[i] = sync.OnceFunc(beginning.Done)
		}
		n.repeat(n.Size, func(ctx context.Context, i int) error {
			prefix := busyPrefix + "/"
			if !match {
				prefix = numbered("quiet", i)
			}
			const prefixField = 2<<3 | 2
			err := wires[i%len(wires)].stream(ctx, leaseService+"Watch", append([]byte{prefixField, byte(len(prefix))}, prefix...), func() {
				n.record(nil)
				begun[i]()
			})
			begun[i]()
			time.Sleep(100 * time.Millisecond)
			return cmp.Or(err, errors.New("the watch ended"))
		})
		beginning.Wait()
		return n.last(ctx)
	}
}

// gzipped sends a body that inflates to a thousand times its size.
func (n *noise) gzipped(ctx context.Context) error {
	var member bytes.Buffer
	z := gzip.NewWriter(&member)
	_, err := z.Write(make([]byte, 16*mebibyte))
	if err = errors.Join(err, z.Close()); err != nil {
		return err
	}
	body := bytes.Repeat(member.Bytes(), max(n.shrunk(largestBody)/member.Len(), 1))
	header := http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"}}
	wires := n.wires(n.Size, true)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		return drain(wires[i].open(ctx, leaseService+"Get", header, bytes.NewReader(body)))
	})
}

func (n *noise) emptyCalls(ctx context.Context) error {
	const callsField = 1<<3 | 2
	batch := bytes.Repeat([]byte{callsField, 0}, n.shrunk(largestBody/2))
	wires := n.wires(n.Size, true)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		err := wires[i].stream(ctx, "/tenure.v1.BatchService/Calls", batch, func() {})
		if err != nil && strings.HasPrefix(err.Error(), "invalid_argument") {
			return errRefused
		}
		return err
	})
}

// uploads sends batches that are all one unknown field, which a node reads and passes over.
func (n *noise) uploads(ctx context.Context) error {
	const unknownField = 15<<3 | 2
	batch := append(binary.AppendUvarint([]byte{unknownField}, mebibyte), make([]byte, mebibyte)...)
	wires := n.wires(n.Size, true)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		return wires[i].stream(ctx, "/tenure.v1.BatchService/Calls", batch, func() {})
	})
}

func (n *noise) history(ctx context.Context) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	err = forEach(ctx, n.shrunk(200), func(ctx context.Context, _ int) error {
		return c.Hold(ctx, tenure.Claim{Name: "past", TTL: time.Minute, Value: largestValue}, func(context.Context, *tenure.Lease) error { return nil })
	})
	if err != nil {
		return err
	}
	return n.floodJSON(ctx, `{"name": "past", "pageSize": 1000}`, leaseService+"History")
}

func pages(paths ...string) func(*noise, context.Context) error {
	return func(n *noise, ctx context.Context) error {
		wires := n.wires(n.Size, false)
		return n.flood(ctx, func(ctx context.Context, i int) error {
			return drain(wires[i].open(ctx, paths[i%len(paths)], nil, nil))
		})
	}
}

func (n *noise) status(ctx context.Context) error {
	return n.floodJSON(ctx, "{}", adminService+"Status", adminService+"Diagnose")
}

func (n *noise) connections(ctx context.Context) error {
	return n.floodJSON(ctx, `{"name": "any"}`, leaseService+"Get")
}

// acquire returns the JSON that names the lease in a Renew or a Release.
func (w wire) acquire(ctx context.Context, name, value string) (string, error) {
	body, err := w.call(ctx, leaseService+"Acquire", fmt.Sprintf(`{"name": %q, "ttl": "60s", "holder": %q, "value": "%s"}`, name, holder, value))
	if err != nil {
		return "", err
	}
	var granted struct{ Lease struct{ Token string } }
	err = drain(body, json.NewDecoder(body).Decode(&granted))
	return fmt.Sprintf(`{"name": %q, "token": %q}`, name, granted.Lease.Token), err
}

func (n *noise) values(ctx context.Context) error {
	wires, turns := n.wires(n.Size, false), make([]int, n.Size)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		turns[i]++
		lease, err := wires[i].acquire(ctx, numbered(numbered("values", i), turns[i]), largestValue)
		if err != nil {
			return err
		}
		return drain(wires[i].call(ctx, leaseService+"Release", lease))
	})
}

// repeatedRenewal returns the largest RenewMany, all for one lease.
func (n *noise) repeatedRenewal(lease string) string {
	return `{"leases": [` + strings.Repeat(lease+",", n.shrunk(8192)-1) + lease + "]}"
}

// renewOne has half of its callers use RenewMany, and half Renew.
func (n *noise) renewOne(ctx context.Context) error {
	wires := n.wires(n.Size, false)
	one, err := wires[0].acquire(ctx, "renewed", "")
	if err != nil {
		return err
	}
	many := n.repeatedRenewal(one)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		if i%2 == 0 {
			return drain(wires[i].call(ctx, leaseService+"RenewMany", many))
		}
		return drain(wires[i].call(ctx, leaseService+"Renew", one))
	})
}

// trickle is an endless body that comes a byte at a time.
type trickle struct{}

func (trickle) Read(p []byte) (int, error) {
	time.Sleep(250 * time.Millisecond)
	return copy(p, " "), nil
}

// slowBodies takes a connection that is closed on it as a refusal, since the
// answer may be lost when a node will not read the rest of a request.
func (n *noise) slowBodies(ctx context.Context) error {
	wires, start := n.wires(n.Size, false), strings.Repeat(" ", mebibyte)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		err := drain(wires[i].open(ctx, leaseService+"Get", contentType("application/json"), io.MultiReader(strings.NewReader(start), trickle{})))
		if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return errRefused
		}
		return err
	})
}

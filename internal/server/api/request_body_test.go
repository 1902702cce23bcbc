package api

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

const (
	getPath   = tenurev1connect.LeaseServiceGetProcedure
	batchPath = tenurev1connect.BatchServiceCallsProcedure
)

func newGate() *admission.Gate {
	return admission.New(admission.Config{Log: slog.New(slog.DiscardHandler)})
}

// bodyOf returns a request's body as the RPC library gets it. A header is a name and a value.
func bodyOf(gate *admission.Gate, path string, sent io.Reader, header ...string) *requestBody {
	r := httptest.NewRequest(http.MethodPost, path, sent)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	ticket := &admission.Ticket{Party: gate.NewParty("", ""), Lane: admission.Bulk}
	return newRequestBody(r.WithContext(admission.WithTicket(r.Context(), ticket)), newResponse(httptest.NewRecorder()), kindOf(path))
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = z.Write(data)
	z.Close()
	return out.Bytes()
}

func framed(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}

func TestMessagesReachTheLibraryWholeAndInflated(t *testing.T) {
	short, long := []byte(`{"name":"a,b"}`), []byte(`{"name":"`+strings.Repeat(`,\"`, valid.MaxRequestBytes/4)+`"}`)
	for _, c := range []struct {
		path       string
		sent, want []byte
		header     []string
	}{
		{getPath, short, short, []string{"Content-Type", "application/json"}},
		{getPath, gzipped(long), long, []string{"Content-Type", "application/json", "Content-Encoding", "gzip"}},
		{getPath, framed(0, short), framed(0, short), []string{"Content-Type", "application/grpc+json"}},
		{
			batchPath,
			bytes.Join([][]byte{framed(1, gzipped(long)), framed(0, nil), framed(0, short)}, nil),
			bytes.Join([][]byte{framed(0, long), framed(0, nil), framed(0, short)}, nil),
			[]string{"Content-Type", "application/grpc+json", "Grpc-Encoding", "gzip"},
		},
	} {
		for _, sent := range []io.Reader{bytes.NewReader(c.sent), io.MultiReader(bytes.NewReader(c.sent))} { // With a length, and without.
			if got, err := io.ReadAll(bodyOf(newGate(), c.path, sent, c.header...)); err != nil || !bytes.Equal(got, c.want) {
				t.Errorf("%v: got %d bytes, want %d: %v", c.header, len(got), len(c.want), err)
			}
		}
	}
}

func TestCostlyMessagesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	// The end is not gzip, which only inflating it all would find.
	bomb := append(bytes.Repeat(gzipped(make([]byte, 1<<20)), 5), "not gzip"...)
	emptyNames := append(binary.AppendUvarint([]byte{3<<3 | 2}, 2<<20), bytes.Repeat([]byte{1<<3 | 2, 0}, 1<<20)...)
	stream := []string{"Content-Type", "application/connect+proto", "Connect-Content-Encoding", "gzip"}
	for _, c := range []struct {
		path   string
		sent   []byte
		header []string
		words  string
	}{
		{getPath, bomb, []string{"Content-Type", "application/json", "Content-Encoding", "gzip"}, "once it is decompressed"},
		{batchPath, framed(1, bomb), stream, "once it is decompressed"},
		{batchPath, []byte{0, 255, 255, 255, 255}, stream, "once it is decompressed"},
		{batchPath, framed(0, bytes.Repeat([]byte{1<<3 | 2, 0}, 2_000_000)), stream, "over 16384 calls"},
		{batchPath, framed(0, append([]byte{0, 0}, bytes.Repeat([]byte{1<<3 | 2, 0}, 1_000_000)...)), stream, "over 16384 calls"},
		{batchPath, framed(0, append(binary.AppendUvarint([]byte{1<<3 | 2}, uint64(len(emptyNames))), emptyNames...)), stream, "fields and items"},
		{getPath, []byte(`{"leases":[` + strings.Repeat("{},", 1_000_000) + `{}]}`), []string{"Content-Type", "application/json"}, "fields and items"},
		{getPath, bytes.Repeat([]byte{1<<3 | 2, 0}, 1_000_000), []string{"Content-Type", "application/proto"}, "fields and items"},
		{getPath, []byte("plain"), []string{"Content-Type", "application/json", "Content-Encoding", "gzip"}, "not valid gzip"},
		{getPath, append(framed(0, nil), framed(0, nil)...), []string{"Content-Type", "application/grpc"}, "more than one message"},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate()
			got, err := io.ReadAll(bodyOf(gate, c.path, bytes.NewReader(c.sent), c.header...))
			if used, _ := gate.Usage(admission.Memory); len(got) > 0 || used > 0 || err == nil || !strings.Contains(err.Error(), c.words) {
				t.Errorf("%d bytes were passed on and %d are charged, with %v: want %q", len(got), used, err, c.words)
			}
		})
	}
}

func TestTheLibraryGetsARequestOnlyWhenAllOfItHasCome(t *testing.T) {
	for contentType, message := range map[string][]byte{"application/json": []byte("{}"), "application/grpc": framed(0, nil)} {
		synctest.Test(t, func(t *testing.T) {
			rest, end := io.Pipe()
			body := bodyOf(newGate(), getPath, io.MultiReader(bytes.NewReader(message), rest), "Content-Type", contentType)
			got := make(chan []byte, 1)
			go whenReceived(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				read := make([]byte, len(message))
				got <- read
				_, _ = io.ReadFull(r.Body, read)
			})).ServeHTTP(nil, &http.Request{Body: body})
			synctest.Wait()
			early := len(got) > 0
			end.Close()
			if synctest.Wait(); early || !bytes.Equal(<-got, message) {
				t.Errorf("%s: it was passed on early (%v), or not whole", contentType, early)
			}
		})
	}
}

func TestOnlyARenewalThatIsAtFaultCountsAsMalformed(t *testing.T) {
	for err, excused := range map[error]bool{
		context.DeadlineExceeded: true, refusal.Closing: true,
		refusal.Newf(refusal.InvalidArgument, "no name"): false, refusal.Newf(refusal.Unauthenticated, "no key"): false,
	} {
		if got := isExcused(err); got != excused {
			t.Errorf("%v is excused: %v", err, got)
		}
	}
}

func TestSlowBodiesAreChargedWhileTheyAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, codes := newGate(), make(chan connect.Code, 100)
		rest, end := io.Pipe()
		for range cap(codes) {
			go func() {
				_, err := io.ReadAll(bodyOf(gate, getPath, io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), rest), "Content-Type", "application/json"))
				codes <- connect.CodeOf(err)
			}()
		}
		if code := <-codes; code != connect.CodeResourceExhausted {
			t.Errorf("the first to end got %v", code)
		}
		if used, limit := gate.Usage(admission.Memory); used < limit/4 || used > limit {
			t.Errorf("%d bytes are charged, of %d", used, limit)
		}
		end.CloseWithError(io.ErrUnexpectedEOF)
		for range cap(codes) - 1 {
			<-codes
		}
	})
}

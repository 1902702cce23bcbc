package fence_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/fence"
)

func get(url string, token int64) (status int, err error) {
	client := http.Client{Transport: fence.Transport(token, nil), Timeout: time.Minute}
	response, err := client.Get(url)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestMiddlewareAnswers(t *testing.T) {
	g := fence.New(10, func(int64) error { return errors.New("/private/path: disk full") })
	handler := g.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	for _, c := range []struct {
		tokens []string
		status int
		body   string
	}{
		{nil, 400, "Tenure-Token header"},
		{[]string{"null"}, 400, `"null" is not a whole number`},
		{[]string{"0"}, 400, "from 1 to 2^53"},
		{[]string{"1e3"}, 400, "from 1 to 2^53"},
		{[]string{"9007199254740993"}, 400, "from 1 to 2^53"},
		{[]string{"10", "9"}, 400, `"10,9"`},
		{[]string{"9"}, 409, "9 is older than 10"},
		{[]string{" 10 "}, 201, ""},
		{[]string{"11"}, 503, "try again"},
	} {
		r, w := httptest.NewRequest(http.MethodPut, "/", nil), httptest.NewRecorder()
		r.Header["Tenure-Token"] = c.tokens
		handler.ServeHTTP(w, r)
		body, stale := w.Body.String(), w.Header().Get("Tenure-Fence") == "stale"
		if w.Code != c.status || stale != (c.status == 409) || !strings.Contains(body, c.body) || strings.Contains(body, "private") {
			t.Errorf("tokens %q: got %d %q (stale: %t), want %d %q", c.tokens, w.Code, body, stale, c.status, c.body)
		}
	}
}

func TestTransportTellsStaleFromTheHandlersConflict(t *testing.T) {
	server := httptest.NewServer(inMemory().Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusConflict)
	})))
	defer server.Close()

	if status, err := get(server.URL, 10); status != http.StatusConflict || err != nil {
		t.Fatalf("the handler's own 409 came back as %d, %v", status, err)
	}
	_, err := get(server.URL, 9)
	want(t, err, fence.ErrStale)
	_, err = get(server.URL, 0)
	want(t, err, fence.ErrInvalid)

	r, err := http.NewRequest(http.MethodGet, server.URL, nil)
	want(t, err, nil)
	response, err := fence.Transport(10, nil).RoundTrip(r)
	want(t, err, nil)
	defer response.Body.Close()
	if len(r.Header) > 0 {
		t.Fatalf("the caller's request gained %v", r.Header)
	}
}

func TestReadTimeoutFreesAHolderPausedInAnUpload(t *testing.T) {
	server := httptest.NewUnstartedServer(inMemory().Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	})))
	server.Config.ReadTimeout = 2 * time.Second
	server.Start()
	defer server.Close()

	paused, err := net.Dial("tcp", server.Listener.Addr().String())
	want(t, err, nil)
	defer paused.Close()
	fmt.Fprint(paused, "PUT / HTTP/1.1\r\nHost: test\r\nTenure-Token: 1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
	if line, err := bufio.NewReader(paused).ReadString('\n'); !strings.Contains(line, "100 Continue") {
		t.Fatalf("the handler did not begin to read: %q, %v", line, err)
	}
	if status, err := get(server.URL, 2); status != http.StatusOK || err != nil {
		t.Fatalf("the new holder got %d, %v", status, err)
	}
}

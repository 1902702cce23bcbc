package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/server/console"
)

func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
		contentType  string
	}{
		{http.MethodGet, "/", http.StatusOK, "text/html"},
		{http.MethodGet, "/console/app.js", http.StatusOK, "text/javascript"},
		{http.MethodGet, "/console/style.css", http.StatusOK, "text/css"},
		{http.MethodGet, "/console/", http.StatusNotFound, "text/plain"},
		{http.MethodGet, "/console/missing.js", http.StatusNotFound, "text/plain"},
		{http.MethodPost, "/tenure.v1.LeaseService/Grab", http.StatusNotFound, "text/plain"},
		{http.MethodPost, "/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		got := httptest.NewRecorder()
		console.Handler().ServeHTTP(got, httptest.NewRequest(c.method, c.path, nil))
		if got.Code != c.status || !strings.HasPrefix(got.Header().Get("Content-Type"), c.contentType) {
			t.Errorf("%s %s: got %d, %v", c.method, c.path, got.Code, got.Header())
		}
		if policy := got.Header().Get("Content-Security-Policy"); got.Code == http.StatusOK && !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%s has the policy %q", c.path, policy)
		}
	}
}

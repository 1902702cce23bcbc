package fence

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
)

const (
	tokenHeader = "Tenure-Token"

	// verdictHeader tells the fence's 409 from one of the handler's own.
	verdictHeader = "Tenure-Fence"
	verdictStale  = "stale"
)

// Middleware runs next under the guard, with the token in the request's
// Tenure-Token header. It answers 400 if that is missing or invalid, 409 with
// the header "Tenure-Fence: stale" if it is stale, and 503 if the guard cannot
// let the request in; the cause of that goes to the default [slog] logger.
//
// Put authentication in front of it, since any caller can raise the mark. Give
// the server a ReadTimeout and a WriteTimeout, or an old holder that is paused
// in the middle of a request keeps the new one waiting.
func (g *Guard) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Joined, so that two tokens are refused rather than one being chosen.
		token, err := parseToken(strings.Join(r.Header.Values(tokenHeader), ","))
		if err != nil {
			http.Error(w, fmt.Sprintf("fence: the %s header must hold the lease's token: %v", tokenHeader, err), http.StatusBadRequest)
			return
		}
		err = g.Do(r.Context(), token, func() error {
			next.ServeHTTP(w, r)
			return nil
		})
		switch {
		case errors.Is(err, ErrStale):
			w.Header().Set(verdictHeader, verdictStale)
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			// The cause may name the server's files, which are not the caller's business.
			slog.WarnContext(r.Context(), "fence: request not let in", "token", token, "error", err)
			http.Error(w, "fence: the guard is unavailable; try again", http.StatusServiceUnavailable)
		}
	})
}

// Transport returns a round tripper that sends token with every request, for
// [Guard.Middleware] to check, and turns a refusal into [ErrStale]. If base is
// nil it uses [http.DefaultTransport].
func Transport(token int64, base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return transport{token: token, base: base}
}

type transport struct {
	token int64
	base  http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := checkToken(t.token); err != nil {
		if r.Body != nil {
			r.Body.Close() // A RoundTripper must, even when it sends nothing.
		}
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Set(tokenHeader, strconv.FormatInt(t.token, 10))
	response, err := t.base.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusConflict && response.Header.Get(verdictHeader) == verdictStale {
		response.Body.Close()
		return nil, fmt.Errorf("%w: the server has seen one newer than %d", ErrStale, t.token)
	}
	return response, err
}

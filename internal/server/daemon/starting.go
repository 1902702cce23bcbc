package daemon

import (
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
)

// starting answers the client port until there is an engine: the node is
// alive, and not ready for the reason that stage gives.
func starting(stage func() string) http.Handler {
	errorWriter := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/healthz":
			fmt.Fprintln(w, "ok")
		case "/readyz":
			http.Error(w, stage(), http.StatusServiceUnavailable)
		default:
			// The client may have gone.
			_ = errorWriter.Write(w, r, connect.NewError(connect.CodeUnavailable, errors.New(stage())))
		}
	})
}

// Package console serves the web page on which operators see leases and nodes.
// The page holds no data and needs no key: it makes the same JSON calls as any
// other client.
package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed static
var static embed.FS

// policy lets the page load and call nothing but its own server, and makes the
// browser refuse any attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves the page at / and its files under /console/. Any other path is
// not found, so it can be a server's last resort.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	mux.HandleFunc("/console/{file...}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, r.PathValue("file")) })
	return mux
}

// contentTypes is fixed because the system's table may be wrong about scripts,
// and a browser then refuses them.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func serve(w http.ResponseWriter, r *http.Request, file string) {
	content, err := static.ReadFile("static/" + file)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this is the console; calls go to /tenure.v1.LeaseService/Acquire and so on", http.StatusMethodNotAllowed)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(file)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) // A browser that has gone needs no telling.
}

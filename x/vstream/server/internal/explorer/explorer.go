// Package explorer serves the web page that browses and verifies streams.
//
// assets/explorer.js is built from x/vstream/client/js/explorer by "make generate-js", and is
// committed so that building needs only Go. The other assets are written by hand.
package explorer

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/http"
	"time"
)

// policy lets the page load its own files and call its own server, and nothing else. Trusted
// Types make a browser refuse to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	//go:embed assets/index.html
	page []byte
	//go:embed assets/explorer.js
	script []byte
	//go:embed assets/explorer.css
	styles []byte
	//go:embed assets/icon.svg
	icon []byte
)

// Mount serves the page at / and its files under /assets/.
func Mount(mux *http.ServeMux) {
	mux.Handle("GET /{$}", file(page, "text/html; charset=utf-8"))
	mux.Handle("GET /assets/explorer.js", file(script, "text/javascript; charset=utf-8"))
	mux.Handle("GET /assets/explorer.css", file(styles, "text/css; charset=utf-8"))
	mux.Handle("GET /assets/icon.svg", file(icon, "image/svg+xml"))
}

func file(content []byte, contentType string) http.HandlerFunc {
	etag := fmt.Sprintf(`"%.16x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", contentType)
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

package explorer_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/explorer"
)

// The TypeScript package's tests drive the page itself, in Chromium.
func TestThePageAndAllItsFilesAreServed(t *testing.T) {
	mux := http.NewServeMux()
	explorer.Mount(mux)
	get := func(path, etag string) *httptest.ResponseRecorder {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		request.Header.Set("If-None-Match", etag)
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, request)
		return response
	}

	paths := regexp.MustCompile(`assets/[\w.]+`).FindAllString(get("/", "").Body.String(), -1)
	require.Contains(t, paths, "assets/explorer.js")
	for _, path := range append(paths, "") {
		response := get("/"+path, "")
		require.Equal(t, http.StatusOK, response.Code, path)
		require.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", path)
		require.Equal(t, http.StatusNotModified, get("/"+path, response.Header().Get("ETag")).Code, path)
	}
	require.Equal(t, http.StatusNotFound, get("/v1/misspelt", "").Code)
}

package listeners_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

type response struct {
	Version string `json:"jsonrpc"`
	ID      json.RawMessage
	Result  json.RawMessage
	Error   *listener.Error
}

// newPoster returns a function that posts to a handler on a real archive. It demands
// well-formed responses, none of which blames the server.
func newPoster(f *testing.F) func(t *testing.T, body string) []response {
	quiet := slog.New(slog.DiscardHandler)
	a, err := archive.Open(f.Context(), dbtest.SQLite(f), quiet)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, a.Close()) })
	handler := listenerrpc.NewHandler(f.Context(), listeners.New(a, listeners.Config{MaxListeners: 5}), listenerrpc.Config{Tokens: access.NewKeeper(a, token), MaxConnections: 1})

	return func(t *testing.T, body string) (responses []response) {
		request, recorder := httptest.NewRequest(http.MethodPost, listenerrpc.Path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		if handler.ServeHTTP(recorder, request); recorder.Code == http.StatusNoContent {
			return nil
		}
		text := recorder.Body.Bytes()
		require.True(t, utf8.Valid(text))
		if !bytes.HasPrefix(text, []byte("[")) {
			text = []byte("[" + string(text) + "]")
		}
		require.NoError(t, json.Unmarshal(text, &responses))
		require.NotEmpty(t, responses)
		for _, r := range responses {
			require.True(t, r.Version == "2.0" && r.ID != nil && (r.Result == nil) != (r.Error == nil), "%s", text)
			if r.Error != nil {
				require.NotContains(t, []int{-32603, listener.ErrUnavailable.Code}, r.Error.Code, r.Error.Message)
			}
		}
		return responses
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(call("createListener", `[{"name":"l","filters":[{"prefixes":["a/"]}]}]`))
	f.Add(call("resetListener", `{"name":"l","height":9223372036854775807}`))
	f.Add("[" + call("listParked", `["l",{"after":3,"limit":2}]`) + `,{"jsonrpc":"2.0","method":"vstream_deleteListener","params":["l"]},7]`)
	f.Add(call("listListeners", `{"after":"k"}`))
	f.Add(call("updateListener", `["l",{"filters":[{"streams":["a/x"]}],"options":{"window":2,"partitions":3},"reset":0}]`))
	f.Add("[" + call("skipEntry", `["l","a/x",18446744073709551615]`) + "," + call("discardParked", `["l",[1,-2]]`) + "]")
	f.Add(call("createToken", `{"name":"t","role":"manage","listeners":"l","prefixes":["a/"]}`))
	post := newPoster(f)
	f.Fuzz(func(t *testing.T, body string) { post(t, body) })
}

// FuzzDefinition demands that a definition is refused and leaves nothing, or is stored
// so that both it and the form that the server gives back name the same listener.
func FuzzDefinition(f *testing.F) {
	f.Add(`{"name":"l","filters":[{"streams":["a/y","a/x"],"kinds":["fail"]}],"from_height":7}`)
	f.Add(`{"name":"l","filters":[{"prefixes":[""],"where":[{"field":"a.b","op":"in","value":[1e3, "<\u0000"]}]}],
		"options":{"batch_size":5,"ack_timeout":"1.5s","on_gap":"report","max_deliveries":2}}`)
	f.Add(`{"name":"l","filters":[],"options":null}`)
	post := newPoster(f)
	f.Fuzz(func(t *testing.T, definition string) {
		if !json.Valid([]byte(definition)) {
			return
		}
		if created := post(t, call("createListener", "["+definition+"]"))[0]; created.Error == nil {
			var info listener.Info
			require.NoError(t, json.Unmarshal(created.Result, &info))
			given, err := json.Marshal(info.Definition)
			require.NoError(t, err)
			for _, same := range []string{definition, string(given)} {
				require.Nil(t, post(t, call("createListener", "["+same+"]"))[0].Error)
			}
			require.Nil(t, post(t, call("deleteListener", `["`+info.Name+`"]`))[0].Error)
		}
		require.Equal(t, "[]", string(post(t, call("listListeners", "[]"))[0].Result))
	})
}

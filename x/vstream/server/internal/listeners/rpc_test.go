package listeners_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
)

func (s *server) post(token, body string) (int, string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+listenerrpc.Path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, strings.TrimSpace(string(text))
}

func call(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"vstream_` + method + `","params":` + params + `}`
}

func TestJSONRPC(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	const list = `"jsonrpc":"2.0","method":"vstream_listListeners"`
	create := func(more string) string {
		return call("createListener", `[{"name":"l","filters":[{"prefixes":["a/"]}]`+more+`}]`)
	}
	for _, c := range [][2]string{
		{`{` + list + `,"id":12345678901234567890}`, `{"jsonrpc":"2.0","id":12345678901234567890,"result":[]}`},
		{`{` + list + `,"id":null}`, `"id":null,"result":[]`},
		{`[{` + list + `,"id":"a"},{` + list + `},7]`, `[{"jsonrpc":"2.0","id":"a","result":[]},{"jsonrpc":"2.0","id":null,"error":{"code":-32600`},
		{``, `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc"`, `"code":-32700`},
		{strings.Repeat("[", 100_000), `"code":-32700`},
		{`{` + list + ",\"id\":\"\xff\"}", `not UTF-8`},
		{`[]`, `{"jsonrpc":"2.0","id":null,"error":{"code":-32600`},
		{`null`, `"code":-32600`},
		{`{` + list + `,"id":{}}`, `"id":null,"error":{"code":-32600`},
		{`{"jsonrpc":"1.0","id":1,"method":"x"}`, `"id":1,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","method":1}`, `"code":-32600`},
		{call("listListeners", `"x"`), `"code":-32600`},
		{call("nothing", `[]`), `"code":-32601`},
		{call("subscribe", `["l"]`), `only on a WebSocket`},
		{call("getListener", `{"name":"l"}`), `"code":-32002`},
		{call("getListener", `[]`), `"code":-32602,"message":"name is missing`},
		{call("getListener", `["l",1]`), `params must be [name]`},
		{call("getListener", `["a b'; --"]`), `"code":-32602,"message":"name `},
		{call("resetListener", `["l",1.5]`), `height must be a whole number`},
		{call("resetListener", `["l",-1]`), `height must not be negative`},
		{call("listListeners", `[{"limit":1001}]`), `limit must be at most 1000`},
		{call("createListener", `[{"name":"l"}]`), `filters is missing`},
		{call("createListener", `[{"name":"l","filters":[{"streams":["x"]}]}]`), `filters[0]: streams[0]`},
		{create(`,"fromHeight":1`), `\"fromHeight\" is unknown`},
		{create(`,"name":"m"`), `\"name\" is unknown or repeated`},
		{create(`,"from_height":-1`), `from_height must not be negative`},
		{create(`,"options":{"batch_size":0}`), `options.batch_size must be above zero`},
		{create(`,"options":{"batch_size":10001}`), `options.batch_size must be 1 to`},
		{create(`,"options":{"ack_timeout":30}`), `options.ack_timeout must be a duration`},
		{create(`,"options":{"on_gap":"skip"}`), `options.on_gap must be`},
		{create(`,"options":{"max_deliveries":-1}`), `options.max_deliveries must`},
		{create(`,"options":{"window":257}`), `options.window must be 1 to 256`},
		{create(`,"options":{"partitions":0}`), `options.partitions must be above zero`},
		{create(`,"options":{"window":32,"partitions":64}`), `options.window times options.partitions must be 1 to 1024`},
		{create(`,"options":{"retry_delay":"1m","max_retry_delay":"1s"}`), `options.max_retry_delay must be 1m0s to`},
		{create(`,"options":{"webhook":"http://127.0.0.1"}`), `options.webhook must be an object with url`},
		{create(`,"from_next":true,"after":{"stream":"a/x","sequence":1}`), `give from_next or after, not both`},
		{call("listListeners", `[]`), `"result":[]`}, // none of those changed anything
	} {
		status, response := s.post(token, c[0])
		require.Equal(t, http.StatusOK, status)
		require.Contains(t, response, c[1], "%.200s", c[0])
	}

	notification := strings.Replace(create(""), `"id":1,`, "", 1)
	status, _ := s.post("wrong", notification)
	require.Equal(t, http.StatusUnauthorized, status)
	_, response := s.post(token, call("listListeners", `[]`))
	require.NotContains(t, response, `"name"`)
	status, response = s.post(token, "["+notification+"]")
	require.Equal(t, http.StatusNoContent, status)
	require.Empty(t, response)
	_, response = s.post(token, call("listListeners", `[{"after":"k","limit":1}]`))
	require.Contains(t, response, `"name":"l"`)
	status, _ = s.post(token, strings.Repeat(" ", 2<<20+1))
	require.Equal(t, http.StatusRequestEntityTooLarge, status)
}

func TestResponsesAreBounded(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	wide := filter.Filter{}
	for i := range filter.MaxStreams {
		wide.Streams = append(wide.Streams, fmt.Sprintf("a/%0250d", i))
	}
	for _, name := range []string{"a", "b"} {
		_, err := s.Create(t.Context(), listener.Definition{Name: name, Filters: slices.Repeat([]filter.Filter{wide}, filter.MaxFilters)})
		require.NoError(t, err)
	}
	_, response := s.post(token, "["+strings.Repeat(`{"jsonrpc":"2.0","id":1,"method":"vstream_listListeners"},`, 999)+
		`{"jsonrpc":"2.0","id":2,"method":"vstream_deleteListener","params":["b"]}]`)
	require.Less(t, len(response), 20<<20)
	require.False(t, strings.Contains(response, `"name":"b"`), "a page ends at about a megabyte")
	require.Contains(t, response[len(response)-300:], `"id":2,"error":{"code":-32005`)

	var names []string
	for info, err := range s.List(t.Context()) {
		require.NoError(t, err)
		names = append(names, info.Name)
	}
	require.Equal(t, []string{"a", "b"}, names)
}

func TestPostQuota(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	for range maxConnections {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		require.NoError(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n", listenerrpc.Path, token)
		require.NoError(t, err)
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		require.Contains(t, status, "100 Continue", "the server now waits for the body")
	}
	_, err := s.Get(t.Context(), "l")
	require.ErrorIs(t, err, listener.ErrLimit)
}

func TestWebSocketGuards(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	for _, c := range []struct {
		token, origin string
		want          int
	}{
		{"", "", http.StatusUnauthorized},
		{token, "https://other.example", http.StatusForbidden},
		{token, "null", http.StatusForbidden},
		{token, "https://app.example", http.StatusSwitchingProtocols},
		{token, s.url, http.StatusSwitchingProtocols},
		{token, "", http.StatusSwitchingProtocols},
		{token, "", http.StatusSwitchingProtocols},
		{token, "", http.StatusTooManyRequests},
	} {
		_, status := dial(t, s.url, http.Header{"Authorization": {"Bearer " + c.token}, "Origin": {c.origin}})
		require.Equal(t, c.want, status, "%+v", c)
	}
}

func TestSubscriptionQuota(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	s.create(0, listener.Options{})
	p := s.subscribe()
	for range 999 {
		_, err := p.call("vstream_subscribe", "l")
		require.NoError(t, err)
	}
	_, err := p.call("vstream_subscribe", "l")
	require.ErrorIs(t, err, listener.ErrLimit)
}

func TestToken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config", "server-token")
	made, err := tokenfile.Ensure(path)
	require.NoError(t, err)
	file, err := os.Stat(path)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, file.Mode().Perm())

	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+made+"\r\n"), 0o600))
	again, err := tokenfile.Ensure(path)
	require.NoError(t, err)
	require.Equal(t, made, again)

	require.NoError(t, os.WriteFile(path, []byte("secret"), 0o600))
	_, err = tokenfile.Ensure(path)
	require.ErrorContains(t, err, "at least 16")
	require.NotContains(t, err.Error(), "secret")
}

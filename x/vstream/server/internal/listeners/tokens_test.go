package listeners_test

import (
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
)

func (s *server) newToken(token listener.Token) string {
	s.t.Helper()
	created, err := s.CreateToken(s.t.Context(), token)
	require.NoError(s.t, err)
	return created.Secret
}

func testScopes(t *testing.T, s *server) {
	ctx := t.Context()
	for name, filters := range map[string][]filter.Filter{"a-wide": prefix("a"), "a-x": streams("a/x"), "a-z": prefix("a/"), "b-x": streams("a/x")} {
		_, err := s.Create(ctx, listener.Definition{Name: name, Filters: filters})
		require.NoError(t, err)
	}
	manager := s.newToken(listener.Token{Name: "manager", Role: listener.RoleManage, Listeners: "a-", Prefixes: []string{"a/", "c/"}})
	consumer := s.newToken(listener.Token{Name: "consumer", Role: listener.RoleConsume, Listeners: "a-"})
	code := func(token, method, params string) string {
		_, response := s.post(token, call(method, params))
		_, code, _ := strings.Cut(response, `"error":{"code":`)
		return code[:min(len(code), 6)]
	}
	const allowed, notFound, taken, forbidden = "", "-32002", "-32003", "-32007"

	for method, more := range map[string]string{
		"getListener": "", "listParked": "", "startListener": "", "stopListener": "", "deleteListener": "", "resetListener": ",0",
		"updateListener": `,{"filters":[{"streams":["a/x"]}]}`, "replayParked": "", "discardParked": ",[1]", "skipEntry": `,"a/x",1`,
	} {
		for _, name := range []string{"a-wide", "b-x"} {
			_, hidden := s.post(manager, call(method, `["`+name+`"`+more+`]`))
			_, absent := s.post(manager, call(method, `["a-none"`+more+`]`))
			require.Contains(t, hidden, notFound, method)
			require.Equal(t, absent, strings.Replace(hidden, name, "a-none", 1), method)
		}
		want := forbidden
		if method == "getListener" || method == "listParked" {
			want = allowed
		}
		require.Equal(t, want, code(consumer, method, `["a-x"`+more+`]`), method)
	}
	for _, c := range [][4]string{
		{forbidden, manager, "createListener", `[{"name":"b-y","filters":[{"streams":["a/x"]}]}]`},
		{forbidden, manager, "createListener", `[{"name":"a-y","filters":[{"streams":["a/x"]},{"prefixes":[""]}]}]`},
		{forbidden, manager, "updateListener", `["a-x",{"filters":[{"streams":["a/x","b/x"]}]}]`},
		{taken, manager, "createListener", `[{"name":"a-wide","filters":[{"prefixes":["a/"]}]}]`},
		{forbidden, consumer, "createListener", `[{"name":"a-y","filters":[{"streams":["a/x"]}]}]`},
		{forbidden, manager, "createToken", `[{"name":"mine","role":"consume"}]`},
		{forbidden, manager, "listTokens", `[]`},
		{forbidden, manager, "revokeToken", `["consumer"]`},
		{taken, token, "createToken", `[{"name":"manager","role":"consume"}]`},
		{"-32602", token, "createToken", `[{"name":"root","role":"operator"}]`},
		{"-32602", token, "createToken", `[{"name":"all","role":"manage","prefixes":["a/",null]}]`},
		{allowed, manager, "updateListener", `["a-x",{"filters":[{"prefixes":["c/d"]}]}]`},
		{allowed, token, "listTokens", `{}`},
	} {
		require.Equal(t, c[0], code(c[1], c[2], c[3]), "%s %s", c[2], c[3])
	}
	_, page := s.post(manager, call("listListeners", `[{"limit":1}]`))
	require.Contains(t, page, `"name":"a-x"`, "a page goes on over what is hidden")
	_, page = s.post(manager, call("listListeners", `[{"after":"a-z"}]`))
	require.Contains(t, page, `"result":[]`)
}

// testScopeAfterAnUpdate demands that a scope holds for a subscription that is open, and for parked entries.
func testScopeAfterAnUpdate(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"ours"}, "b/x": {"theirs"}})
	s.create(0, listener.Options{})
	secret := s.newToken(listener.Token{Name: "team", Role: listener.RoleConsume, Prefixes: []string{"a/"}})
	p := subscribe(t, s.url, secret)
	p.expect(1, "ours")
	s.change(listener.Update{Filters: prefix("")})
	require.ErrorIs(t, p.notification().Params.Error, listener.ErrNotFound)
	_, err := p.call("vstream_subscribe", "l")
	require.ErrorIs(t, err, listener.ErrNotFound)

	_, err = s.Skip(t.Context(), "l", listener.EntryID{Stream: "b/x", Sequence: 1})
	require.NoError(t, err)
	s.change(listener.Update{Filters: prefix("a/")})
	_, err = p.call("vstream_listParked", "l")
	require.ErrorIs(t, err, listener.ErrNotFound)
	_, err = s.Discard(t.Context(), "l", 1)
	require.NoError(t, err)
	subscribe(t, s.url, secret).take("ours")
}

func testRevocation(t *testing.T, s *server) {
	revoker := s
	if s.archive.Postgres() {
		revoker = newServer(t, s.location)
	}
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{MaxDeliveries: 1})
	secret := revoker.newToken(listener.Token{Name: "team", Role: listener.RoleConsume})
	p := subscribe(t, s.url, secret)
	p.expect(1, "1")
	tokens, err := s.Tokens(t.Context())
	require.NoError(t, err)
	require.Equal(t, []listener.Token{{Name: "team", Role: listener.RoleConsume, CreatedAt: tokens[0].CreatedAt}}, tokens)

	_, err = revoker.RevokeToken(t.Context(), "team")
	require.NoError(t, err)
	status, _ := s.post(secret, call("getListener", `["l"]`))
	require.Equal(t, http.StatusUnauthorized, status)
	_, _, err = p.conn.Read(t.Context())
	require.Error(t, err)
	s.subscribe().expect(2, "1") // which was not the entry's fault
	_, err = s.RevokeToken(t.Context(), "team")
	require.ErrorIs(t, err, listener.ErrNotFound)
}

func TestATokenAsASubprotocol(t *testing.T) {
	location := dbtest.SQLite(t)
	s := newServer(t, location)
	secret := s.newToken(listener.Token{Name: "page", Role: listener.RoleConsume})
	for offered, want := range map[string]int{secret: http.StatusSwitchingProtocols, token: http.StatusSwitchingProtocols, "wrong": http.StatusUnauthorized} {
		conn, response, _ := websocket.Dial(t.Context(), s.url+listenerrpc.Path, &websocket.DialOptions{ //nolint:bodyclose // Dial does
			Subprotocols: []string{"vstream", "vstream-token." + base64.RawURLEncoding.EncodeToString([]byte(offered))},
		})
		if require.Equal(t, want, response.StatusCode); conn != nil {
			require.Equal(t, "vstream", conn.Subprotocol())
			require.NoError(t, conn.CloseNow())
		}
	}
	s.stop()
	file, err := os.ReadFile(location)
	require.NoError(t, err)
	require.True(t, strings.Contains(string(file), `"name":"page"`) && !strings.Contains(string(file), secret), "the archive holds only a hash")
}

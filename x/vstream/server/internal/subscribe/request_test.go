package subscribe

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// FuzzParseRequest checks that a request is refused with a reason, or means the same when posted again.
func FuzzParseRequest(f *testing.F) {
	f.Add("stream=a/b&prefix=c&from_height=7&prove=1", "")
	f.Add(`filters=[{"prefixes":[""],"where":[{"field":"a","op":"in","value":[1,"<"]}]}]&from_journal_sequence=3`, "0")
	f.Add("\uFEFF"+`{"filters": [{"streams": ["a/b"], "kinds": ["fail"]}], "from_height": 7}`, "12")
	f.Add("prefix=%zz", "9223372036854775807")
	f.Fuzz(func(t *testing.T, text, lastEventID string) {
		header := http.Header{"Last-Event-Id": {lastEventID}}
		for _, r := range []*http.Request{
			{Method: http.MethodGet, URL: &url.URL{RawQuery: text}, Header: header},
			{Method: http.MethodPost, URL: &url.URL{}, Header: header},
		} {
			request, err := parseRequest(r, []byte(text))
			if err != nil {
				problem, _ := errors.AsType[*sse.Problem](err)
				require.Equal(t, sse.CodeInvalidArgument, problem.Code)
				continue
			}
			if _, err := filter.Compile(request.Filters...); err != nil {
				continue
			}
			posted, err := json.Marshal(request)
			require.NoError(t, err)
			again, err := parseBody(posted)
			require.NoError(t, err)
			reposted, err := json.Marshal(again)
			require.NoError(t, err)
			require.Equal(t, string(posted), string(reposted))
		}
	})
}

// FuzzClientAddress checks that only a trusted proxy has a say in whom a subscription counts against.
func FuzzClientAddress(f *testing.F) {
	f.Add("192.0.2.1:5", "192.0.2.7, [2001:db8::1]:80")
	f.Add("[fe80::1%eth0]:5", ",")
	f.Fuzz(func(t *testing.T, peer, forwarded string) {
		require.Equal(t, Limits{}.TrustedProxies.Client(peer, nil), Limits{}.TrustedProxies.Client(peer, []string{forwarded}))
		trusting := Limits{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
		require.Equal(t, trusting.TrustedProxies.Client("10.0.0.1:5", []string{forwarded}), trusting.TrustedProxies.Client("10.0.0.1:5", []string{peer, peer + "," + forwarded}))
	})
}

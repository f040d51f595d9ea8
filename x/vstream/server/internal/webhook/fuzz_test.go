package webhook

import (
	"net/http"
	"net/netip"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzURL checks that a URL which the list takes is one for which net/http would call a listed
// host. The list has only names, so nothing is looked up, and nothing is dialled.
func FuzzURL(f *testing.F) {
	list, err := ParseAllowList([]string{"hooks.example.com", "*.example.net:443"})
	require.NoError(f, err)
	listed := regexp.MustCompile(`(?i)^(https?://hooks\.example\.com\.?(:\d*)?|https://[^/@]*\.example\.net\.?:?|https?://[^/@]*\.example\.net\.?:0*443)$`)
	for _, seed := range []string{
		"http://Hooks.Example.com.:8080/a?b#c", "https://a.b.example.net/", "http://a.example.net:443", "https://a.example.net:444",
		"https://hooks.example.com@other.example", "https://other.example#.example.net", "https://[2001:db8::1%25.example.net]/",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		if list.Check(t.Context(), address) != nil {
			return
		}
		req, err := http.NewRequest(http.MethodPost, address, nil)
		require.NoError(t, err)
		require.Nil(t, req.URL.User)
		require.Regexp(t, listed, req.URL.Scheme+"://"+req.URL.Host)
		_, err = netip.ParseAddr(req.URL.Hostname())
		require.Error(t, err, "an address passed for a name")
	})
}

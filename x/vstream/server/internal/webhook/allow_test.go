package webhook

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestAllowList only asks the list. It dials nothing, and looks nothing up.
func TestAllowList(t *testing.T) {
	list, err := ParseAllowList([]string{"Hooks.Example.com.", " *.example.net:443", "10.1.2.3/16", "[fd00::1]:8080", "localhost:9000"})
	require.NoError(t, err)
	for dialled, want := range map[string]bool{
		"hooks.example.com 203.0.113.7:80":           true,
		"HOOKS.example.com. [2001:db8::7]:443":       true,
		"a.b.example.net 203.0.113.7:443":            true,
		"anything.example 10.1.200.1:1":              true,
		"anything.example [::ffff:10.1.0.1]:1":       true,
		"anything.example [fd00::1]:8080":            true,
		"localhost [::1]:9000":                       true,
		"anything.example 203.0.113.7:443":           false,
		"sub.hooks.example.com 203.0.113.7:443":      false,
		"example.net 203.0.113.7:443":                false,
		"2001:db8::7%.example.net [2001:db8::7]:443": false,
		"badexample.net 203.0.113.7:443":             false,
		"a.example.net 203.0.113.7:444":              false,
		"anything.example [fd00::1]:8081":            false,
		"localhost 10.2.0.1:9000":                    false,
		"hooks.example.com 127.0.0.1:9000":           false,
		"hooks.example.com [::ffff:127.0.0.1]:80":    false,
		"hooks.example.com 0.0.0.0:80":               false,
		"hooks.example.com 10.2.0.1:80":              false,
		"hooks.example.com 100.64.0.1:80":            false,
		"hooks.example.com 169.254.1.1:80":           false,
		"hooks.example.com [fe80::1%eth0]:80":        false,
		"hooks.example.com [64:ff9b::10.2.0.1]:80":   false,
	} {
		host, address, _ := strings.Cut(dialled, " ")
		require.Equal(t, want, list.allow(host, netip.MustParseAddrPort(address)) == nil, dialled)
		require.Error(t, AllowList(nil).allow(host, netip.MustParseAddrPort(address)))
	}
	for _, entry := range []string{"", "*", "https://example.com", "example.com/hook", "example.com:0", "example.com:http", "10.1.0.0/33", "10.1.2", "a b"} {
		_, err := ParseAllowList([]string{entry})
		require.ErrorContains(t, err, "is not a host such as", entry)
	}
}

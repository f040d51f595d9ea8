package cmdline

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// FuzzSecrets puts a key among any text, in each part of an address and in a header.
func FuzzSecrets(f *testing.F) {
	const key = "s3cr3t"
	for _, seed := range [][2]string{{"", ""}, {"X-Api-Key: Bearer ", "=="}, {"12/", "#x"}, {`"a b`, "%zz)."}, {"X: a\r\nY: ", "${UNSET}"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		secret := before + key + after
		for _, address := range []url.URL{
			{User: url.User(secret)},
			{User: url.UserPassword("me", secret)},
			{Path: "/" + secret},
			{RawQuery: url.Values{"key": {secret}}.Encode()},
			{Fragment: secret},
		} {
			address.Scheme, address.Host = "https", "node.invalid"
			require.NotContains(t, redact(fmt.Sprintf("dial %s: parse %[1]q: invalid", address.String())), key)
		}
		// People also leave a password unescaped, which makes a library quote the address.
		require.NotContains(t, redact(fmt.Sprintf("parse %q: invalid", "https://me:"+secret+"@node.invalid")), key)

		if variable.MatchString(secret) { // whose name an error does show
			return
		}
		header, err := parseHeaders([]string{secret})
		if err != nil {
			require.NotContains(t, err.Error(), key)
			return
		}
		var wire strings.Builder
		require.NoError(t, header.Write(&wire))
		name, value, _ := strings.Cut(secret, ":")
		require.Equal(t, http.CanonicalHeaderKey(strings.TrimSpace(name))+": "+strings.TrimSpace(value)+"\r\n", wire.String())
	})
}

// FuzzTimes holds times and durations to the standard library's reading, wherever it has one.
func FuzzTimes(f *testing.F) {
	for _, seed := range []string{"2026-01-02", "2026-01-02t9:04 utc", "2026-01-02T14:34:05.25+05:30", "2262-04-11T23:47:16Z", "90d", "1.5w12h", "-1h30m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var flag, again Time
		if flag.Set(text) == nil {
			require.NoError(t, again.Set(flag.String()))
			require.Equal(t, flag, again)
			require.Equal(t, flag.Time, time.Unix(0, flag.UnixNano()).UTC(), "a block could not have that time")
			for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01-02 15:04 -0700"} {
				if want, err := time.Parse(layout, text); err == nil {
					require.Equal(t, want.UTC(), flag.Time)
				}
			}
		}

		duration, err := ParseDuration(text)
		if want, plainErr := time.ParseDuration(text); plainErr == nil {
			require.NoError(t, err)
			require.Equal(t, want, duration)
		} else if hours, plainErr := time.ParseDuration(strings.ReplaceAll(text, "d", "h")); plainErr == nil && err == nil && !strings.ContainsAny(text, "hms") {
			require.InDelta(t, 24*hours.Seconds(), duration.Seconds(), 0.001)
		}
	})
}

package transport

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/require"
)

// FuzzRefusal reads any reply to a batch of two calls, in which KEY stands for an echo of the key.
// Results go to the calls with their IDs, only a node's own error can lead to a gap, and
// no message shows the key or drives a terminal.
func FuzzRefusal(f *testing.F) {
	for i, body := range []string{
		`[{"id":8,"result":"b"},{"id":7,"result":"a"}]`,
		`[{"id":7,"result":"a"},{"id":8,"error":{"code":-32005,"message":"KEY is over its quota"}}]`,
		`{"id":7,"error":{"code":-32603,"message":"Internal error","data":"height 5 is not available"}}`,
		`{"error":{"code":-32601,"message":"\u001b[2J","data":{"key":["KEY"]}}}`,
		`{"error":"unauthorized: KEY"}`,
		`<html>/v1/KEY: height 5 is not available</html>`,
	} {
		f.Add(http.StatusOK, "3", body, "a+b=", byte(i))
		f.Add(http.StatusTooManyRequests, "Wed, 21 Oct 2015 07:28:00 GMT", body, "a/b c%", byte(i))
	}
	plain := regexp.MustCompile(`^[ !#-)+-\[\]-~]{0,80}$`) // what neither JSON nor a message must escape, and no asterisk
	f.Fuzz(func(t *testing.T, status int, wait, body, key string, place byte) {
		if !plain.MatchString(key) {
			return
		}
		key = "s3cr3t" + key + "k"
		address, header := &url.URL{Scheme: "https", Host: "node.invalid"}, http.Header{}
		switch place % 4 {
		case 0:
			address.User = url.UserPassword("me", key)
		case 1:
			address = address.JoinPath("v1", url.PathEscape(key))
		case 2:
			address.RawQuery = url.Values{"key": {key}}.Encode()
		case 3:
			header.Set("X-Api-Key", key)
		}
		c := openOne(t, Options{Headers: map[string]http.Header{address.String(): header}}, address.String())
		require.Equal(t, "https://node.invalid", c.Name())

		const base = 7
		reply, results := Reply{status, http.Header{"Retry-After": {wait}}, []byte(strings.ReplaceAll(body, "KEY", key))}, make([]*string, 2)
		err := readBatch(c, reply, base, len(results), results)
		if err == nil {
			type sent struct {
				ID     any
				Result *string
			}
			var responses [MaxBatch + 1]sent
			require.NoError(t, json.Unmarshal(reply.Body, &responses))
			require.Equal(t, http.StatusOK, status)
			require.NotEqual(t, []*string{nil, nil}, results)
			for i, result := range results {
				if result != nil {
					require.True(t, slices.ContainsFunc(responses[:], func(r sent) bool {
						id, _ := r.ID.(float64)
						return int(id) == base+i && r.Result != nil && *r.Result == *result
					}))
				}
			}
			return
		}
		require.NotContains(t, err.Error(), key)
		require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
		if MeaningOf(err) == Absent {
			require.True(t, json.Valid(reply.Body))
			require.NotContains(t, []int{401, 402, 403, 413, 429}, status)
		}
		if seconds, err := strconv.Atoi(wait); err == nil {
			require.Contains(t, []time.Duration{0, time.Duration(min(max(seconds, 0), 1<<31)) * time.Second}, retryAfter(reply.Header))
		}
	})
}

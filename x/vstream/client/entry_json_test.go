package client_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

func FuzzEntryJSON(f *testing.F) {
	for _, value := range []string{"", "plain", "\"\\\n\r\t\x00\x1f<\x7f", "a\u2028b\u2029", "\u2027\u202a€", "\xe2\x80", "\xff"} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		entry := client.Entry{
			Stream: strings.ToValidUTF8(string(value), "?"), Sequence: 1<<64 - 1, Height: 9, Time: time.Unix(1_700_000_020, 500).UTC(),
			Kind: client.KindFail, Value: append([]byte{}, value...), Digest: [32]byte{0: 1, 31: 2},
		}
		line := entry.AppendJSON(nil)
		require.False(t, strings.ContainsAny(string(line), "\n\r\u2028\u2029"), "%q", line)
		var read client.Entry
		require.NoError(t, json.Unmarshal(line, &read))
		require.Equal(t, entry, read)
	})
}

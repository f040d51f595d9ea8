package jsonstring_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/internal/jsonstring"
)

// FuzzAgainstEncodingJSON takes its input both as a value to write and as text to read.
func FuzzAgainstEncodingJSON(f *testing.F) {
	for _, special := range []string{"", `"`, `\`, `\"`, `\\"`, `\n"`, `\u00e9"`, `\x"`, "\n\r\t", "\x00", "\x1f\"", " !#[]\x7f", "\u2028", "\u2029", "\u2027€é"} {
		for before := range 18 { // every place in a word, and among the last bytes
			f.Add(strings.Repeat("a", before) + special)
			f.Add(strings.Repeat("a", before) + special + `0123456789"`)
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		if !utf8.ValidString(input) {
			t.Skip()
		}
		var read string
		text := append(jsonstring.Append([]byte(`"`), []byte(input)), '"')
		require.NoError(t, json.Unmarshal(text, &read))
		require.Equal(t, input, read)
		require.False(t, bytes.ContainsAny(text, "\u2028\u2029"))
		if value, rest, ok := jsonstring.Cut(nil, text[1:]); !bytes.Contains(text, []byte(`\u`)) {
			require.True(t, ok)
			require.Equal(t, input, string(value))
			require.Empty(t, rest)
		}

		if value, rest, ok := jsonstring.Cut([]byte("kept"), []byte(input)); ok {
			require.NoError(t, json.Unmarshal([]byte(`"`+input[:len(input)-len(rest)]), &read))
			require.Equal(t, "kept"+read, string(value))
		}
	})
}

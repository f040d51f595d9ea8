package cli

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// FuzzLines checks that text gives the same lines, however it is saved and however it arrives.
func FuzzLines(f *testing.F) {
	for _, seed := range []string{"a\nb\n", "a\r\n\r\n b\rc", "é\n\n😀\r", "\n"} {
		f.Add(seed)
	}
	ending := regexp.MustCompile("\r\n|\r|\n")
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\x1a\uFEFF") {
			return
		}
		want := strings.Split(strings.TrimSuffix(ending.ReplaceAllString(text, "\n"), "\n"), "\n")
		for _, saved := range []encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		} {
			file, err := saved.NewEncoder().String(text)
			require.NoError(t, err)
			for _, input := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
				var got []string
				for l, err := range (lineFormat{keepBlank: true, maxBytes: len(text)}).scan(input) {
					require.NoError(t, err)
					got = append(got, string(l.text))
					require.Len(t, got, l.number)
				}
				require.Equal(t, want, got, saved)
			}
		}
	})
}

// FuzzMany checks that a line of --many means what it does to encoding/json, whatever came before it.
func FuzzMany(f *testing.F) {
	f.Add(`{"stream":"a","value":"1"}` + "\n" + `[{"stream":"a","value":"\ud83d\ude00\ufffd\\ud83d"},{"stream":"b","value_base64":"AP8=","kind":"fail"}]`)
	f.Add(`{"stream":"a","value":"1"} {"stream":"b","value":"2"}` + "\n" + `{"stream":"c",` + "\n" + ` {"stream":"d","value":"","kind":null} `)
	f.Add(`{"stream":"a","value":"\ud83d"}` + "\n" + `{"stream":"a","value":"1","value":"2"}` + "\n[]\nnull")
	f.Fuzz(func(t *testing.T, input string) {
		var parser manyParser
		for l, err := range (lineFormat{maxBytes: maxManyLine}).scan(strings.NewReader(input)) {
			if err != nil {
				continue
			}
			entries, err := parser.parse(l.text, "owner")
			alone, aloneErr := new(manyParser).parse(l.text, "owner")
			require.Equal(t, alone, entries)
			if require.Equal(t, aloneErr == nil, err == nil); err != nil {
				continue
			}
			text := bytes.TrimSpace(l.text)
			if text[0] != '[' {
				text = slices.Concat([]byte("["), text, []byte("]"))
			}
			var objects []struct {
				Stream string
				Value  *string
				Base64 string `json:"value_base64"`
				Kind   *client.Kind
			}
			require.NoError(t, json.Unmarshal(text, &objects))
			require.Len(t, entries, len(objects))
			for i, object := range objects {
				want := publish.Entry{Name: object.Stream, Kind: types.EndState(*cmp.Or(object.Kind, new(client.KindUpdate)))}
				if object.Value != nil {
					want.Value = []byte(*object.Value)
				} else {
					want.Value, err = base64.RawStdEncoding.DecodeString(strings.ReplaceAll(object.Base64, "=", ""))
					require.NoError(t, err)
				}
				require.Equal(t, want, entries[i])
				meant := bytes.Count(text, []byte("\uFFFD")) + bytes.Count(bytes.ToLower(text), []byte(`\ufffd`))
				require.LessOrEqual(t, strings.Count(*cmp.Or(object.Value, new("")), "\uFFFD"), meant, "a character was replaced")
			}
		}
	})
}

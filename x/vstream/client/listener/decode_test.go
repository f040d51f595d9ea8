package listener

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var usualBatch = `{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":"S","result":{"batch":7,"delivery":2,"entries":[` +
	`{"stream":"a/x","sequence":1,"height":5,"time":"2023-11-14T22:13:20Z","kind":"update","value":"","digest":"` + strings.Repeat("ab", 32) + `"},` +
	`{"stream":"a/y","sequence":30,"height":9,"time":"2023-11-14T22:13:40.500000001Z","kind":"fail","value":"é\"\\\n\\","digest":"` + strings.Repeat("01", 32) + `"}]}}}`

// The quick decoder either gives what encoding/json does, or leaves the text to it.
func TestScanBatchAgreesWithJSON(t *testing.T) {
	require.NotNil(t, scanBatch([]byte(usualBatch)))
	check := func(text string) {
		if got := scanBatch([]byte(text)); got != nil {
			var want message
			require.NoError(t, json.Unmarshal([]byte(text), &want), text)
			require.Equal(t, want.Params.Result, got, text)
		}
	}
	for i := range len(usualBatch) {
		check(usualBatch[:i])
		for _, damage := range []string{"", `"`, `\`, "0", "-", ",", "u", " ", "\xff", usualBatch[i : i+1]} {
			check(usualBatch[:i] + damage + usualBatch[i+1:])
		}
	}
}

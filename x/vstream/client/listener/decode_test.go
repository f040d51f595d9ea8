package listener

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var usualBatch = `{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":"S","result":{"batch":7,"delivery":2,"partition":0,"previous":6,"ends_block":true,"entries":[` +
	`{"stream":"a/x","sequence":1,"height":5,"time":"2023-11-14T22:13:20Z","kind":"update","value":"","digest":"` + strings.Repeat("ab", 32) + `"},` +
	`{"stream":"a/x","sequence":2,"height":5,"time":"2023-11-14T22:13:20Z","kind":"update","value_base64":"/wA=","digest":"` + strings.Repeat("cd", 32) + `"},` +
	`{"stream":"a/y","sequence":30,"height":9,"time":"2023-11-14T22:13:40.500000001Z","kind":"fail","value":"é\"\\\n\\","digest":"` + strings.Repeat("01", 32) + `"}]}}}`

// checkScan demands that the quick decoder gives what encoding/json does, or leaves the text to it.
func checkScan(t *testing.T, text string) {
	if got := new(decoder).scanBatch([]byte(text)); got != nil && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }) {
		var want message
		require.NoError(t, json.Unmarshal([]byte(text), &want), text)
		require.Equal(t, want.Params.Result, got, text)
	}
}

func TestScanBatchAgreesWithJSON(t *testing.T) {
	require.NotNil(t, new(decoder).scanBatch([]byte(usualBatch)))
	for i := range len(usualBatch) {
		checkScan(t, usualBatch[:i])
		for _, damage := range []string{"", `"`, `\`, "0", "-", ",", "u", " ", "\xff", "\n", usualBatch[i : i+1]} {
			checkScan(t, usualBatch[:i]+damage+usualBatch[i+1:])
		}
	}
}

func FuzzScanBatch(f *testing.F) {
	f.Add(usualBatch)
	f.Fuzz(checkScan)
}

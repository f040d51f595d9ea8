package source

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

// cannedReply answers every request with the same bytes.
type cannedReply []byte

func (r cannedReply) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(r))}, nil
}

// FuzzReply demands that any reply gives an error or a whole result, and never a panic.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		`{"id":0,"result":{"response":{"code":0,"value":"AQ==","height":"5","proofOps":{"ops":[{"type":"x","key":"AQ==","data":"AQ=="}]}}}}`,
		`[{"id":1,"result":{"response":{}}},{"id":0,"result":{"response":{}}}]`,
		`[{"id":0,"result":{"response":{}}},{"id":0,"result":{"response":{}}}]`,
		`[null,{"id":7}]`,
		`{"id":0,"error":{"code":-32603,"message":"Internal error","data":"\u001b[2J"}}`,
		`{"result":{"signed_header":{"header":{"height":"1"},"commit":{}},"validators":[null],"total":"1"}}`,
		`{"result":{"signed_header":{"header":{},"commit":{}},"validators":[{"pub_key":{"type":"tendermint/event/Tx","value":{}}}]}}`,
		`{"result":{"signed_header":{"header":{},"commit":{}},"validators":[{"pub_key":{"type":"tendermint/PubKeyEd25519","value":"AQ=="}}]}}`,
		`[{"type":"vstream_cell","attributes":[{"key":"stream","value":"a/b"},{"key":"digest","value":"00"}]}]`,
		`<html>502</html>`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		sources, err := Open(transport.Options{HTTP: &http.Client{Transport: cannedReply(reply)}, Timeout: time.Millisecond}, nil, []string{"node.invalid"})
		require.NoError(t, err)
		c := sources[0]

		proofs, err := c.Prove(t.Context(), 2, []string{"a/b", "a/c"})
		if err == nil {
			require.Len(t, proofs, 2)
		} else {
			require.NotContains(t, err.Error(), "\x1b", "a node's words must not drive a terminal")
		}
		if block, err := c.LightBlock(t.Context(), 1, nil); err == nil {
			require.NotNil(t, block.Header)
			require.NotEmpty(t, block.ValidatorSet.Validators)
		}
		var events []event
		if json.Unmarshal(reply, &events) == nil {
			cells, _ := cellEvents(events)
			require.LessOrEqual(t, len(cells), len(events))
		}
	})
}

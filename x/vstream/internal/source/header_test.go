package source

import (
	"net/http"
	"testing"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func TestAnUnknownKeyTypeIsNoLie(t *testing.T) {
	reply := `{"result":{"signed_header":{"header":{},"commit":{}},"total":"1",
		"validators":[{"pub_key":{"type":"cometbft/PubKeySecp256k1eth","value":"AQ=="},"voting_power":"1"}]}}`
	sources, err := Open(transport.Options{HTTP: &http.Client{Transport: cannedReply(reply)}}, nil, []string{"node.invalid"})
	require.NoError(t, err)
	_, err = sources[0].LightBlock(t.Context(), 1, nil)
	require.ErrorIs(t, err, errKeyType)
	require.ErrorContains(t, err, "Secp256k1eth")

	field := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	header, err := (&cmtproto.SignedHeader{Header: &cmtproto.Header{}, Commit: &cmtproto.Commit{}}).Marshal()
	require.NoError(t, err)
	_, err = DecodeLightBlock(&serverv1.LightBlockResponse{SignedHeader: header, ValidatorSet: field(1, field(2, field(15, []byte("key"))))}, nil)
	require.ErrorIs(t, err, errKeyType)
}

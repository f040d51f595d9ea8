package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"testing"

	gogoproto "github.com/cosmos/gogoproto/proto"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// FuzzItems checks that no body, in JSON or protobuf, decodes to more items than were counted.
func FuzzItems(f *testing.F) {
	request := &serverv1.SubscribeRequest{Filters: []*serverv1.Filter{{Streams: []string{"a/x", `\",[`}, Prefixes: []string{"", ""}}, {}}}
	for _, marshal := range []func(any) ([]byte, error){json.Marshal, func(any) ([]byte, error) { return request.Marshal() }} {
		body, err := marshal(request)
		require.NoError(f, err)
		f.Add(body, uint8(3))
	}
	descriptor, err := gogoproto.HybridResolver.FindDescriptorByName(protoreflect.FullName(gogoproto.MessageName(request)))
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, body []byte, pieceBytes uint8) {
		var decoded serverv1.SubscribeRequest
		if decoded.Unmarshal(body) == nil {
			items := len(decoded.Filters)
			for _, filter := range decoded.Filters {
				items += len(filter.Streams) + len(filter.Prefixes) + len(filter.Kinds) + len(filter.Where)
			}
			require.GreaterOrEqual(t, countFields(body, descriptor.(protoreflect.MessageDescriptor), 0), min(items, maxItems))
		}

		if json.Valid(body) {
			var counted jsonItems
			for piece := range slices.Chunk(body, int(pieceBytes)+1) {
				counted.scan(piece)
			}
			require.Equal(t, separators(t, body), counted.count)
		}
	})
}

// separators counts the lists in valid JSON, and the items of lists and objects after their first.
func separators(t *testing.T, text []byte) (count int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for {
		before := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return count
		}
		require.NoError(t, err)
		if bytes.TrimSpace(text[before:])[0] == ',' {
			count++
		}
		if token == json.Delim('[') {
			count++
		}
	}
}

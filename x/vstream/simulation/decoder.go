package simulation

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/cosmos/gogoproto/proto"

	"github.com/cosmos/cosmos-sdk/types/kv"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// DecodeStore describes two entries of the module's store that were expected to be
// equal, one a line. What does not decode is shown in hex.
func DecodeStore(a, b kv.Pair) string { return describe(a) + "\n" + describe(b) }

func describe(pair kv.Pair) string {
	var (
		name  string
		value proto.Message
	)
	if id, isStream := bytes.CutPrefix(pair.Key, types.StreamKey("")); isStream {
		name, value = string(id), new(types.StreamCell)
	} else if bytes.Equal(pair.Key, types.ParamsKey()) {
		name, value = "params", new(types.Params)
	} else if bytes.Equal(pair.Key, types.LogKey()) {
		name, value = "log", new(types.LogHead)
	}
	if value == nil || proto.Unmarshal(pair.Value, value) != nil {
		return fmt.Sprintf("%X: %X", pair.Key, pair.Value)
	}
	return name + ": " + strings.TrimSpace(value.String())
}

package simulation_test

import (
	"fmt"

	"github.com/cosmos/cosmos-sdk/types/kv"

	"github.com/vstream-zone/vstream/x/vstream/simulation"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func ExampleDecodeStore() {
	params, _ := (&types.Params{MaxValueBytes: 1024}).Marshal()
	fmt.Println(simulation.DecodeStore(
		kv.Pair{Key: types.ParamsKey(), Value: params},
		kv.Pair{Key: types.ParamsKey(), Value: []byte{0xff}},
	))
	// Output:
	// params: max_value_bytes:1024
	// 02: FF
}

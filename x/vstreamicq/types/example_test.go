package types_test

import (
	"crypto/sha256"
	"fmt"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func ExampleCursor_Next() {
	step := types.Step{Height: 5, UnixNano: 1700000000000000000, Kind: streamtypes.EndStateOpen, Data: []byte("a")}
	cursor := types.Cursor{}.Next(step, sha256.Sum256(step.Data))
	fmt.Printf("%d %x\n", cursor.Sequence, cursor.Digest)
	// Output: 1 90f62e9e8df59b7a80bd4896052a03d1ac0996552c830b6615ffd633c9c1692d
}

package mirror_test

import (
	"fmt"
	"testing"

	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/testutil/streamtest"
	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// A handler can be tried without a second chain, by calling it as x/vstreamicq would.
func ExampleHandler() {
	chain := streamtest.New(new(testing.T))
	handler := mirror.NewHandler(chain.Keeper.Publisher(mirror.ModuleName))
	query := icqtypes.StreamQuery{ID: 7}

	fmt.Println(handler.OnValue(chain.Context(), query, icqtypes.Entry{Sequence: 1, Value: []byte("9.41")}))
	chain.NextBlock()
	fmt.Println(mirror.Stream(query.ID), chain.Values(mirror.Stream(query.ID)))
	// Output:
	// <nil>
	// mirror/7 [9.41]
}

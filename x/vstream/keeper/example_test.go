package keeper_test

import (
	"fmt"
	"testing"

	"github.com/vstream-zone/vstream/testutil/streamtest"
)

func ExamplePublisher() {
	chain := streamtest.New(new(testing.T))
	pub := chain.Keeper.Publisher("oracle")
	ctx := chain.Context()

	fmt.Println(pub.UpdateState(ctx, "price/atom", []byte("9.50"), []byte("9.75")))
	fmt.Println(pub.Finish(ctx, "price/atom", []byte("delisted")))
	_, err := pub.UpdateState(ctx, "price/atom", []byte("9.80"))
	fmt.Println(err.Error())
	// Output:
	// 2 <nil>
	// 3 <nil>
	// oracle/price/atom finished at sequence 3; publish under another name, or fork it: stream has ended
}

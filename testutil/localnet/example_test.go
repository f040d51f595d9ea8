package localnet_test

import (
	"context"
	"fmt"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func Example() {
	ctx := context.Background()
	network, err := localnet.Start(ctx, localnet.Config{})
	if err != nil {
		panic(err)
	}
	defer network.Close()

	owner := network.Address(localnet.Key)
	publish := &types.MsgUpdateState{Owner: owner, Name: "greetings", Values: [][]byte{[]byte("hello")}}
	if _, err := network.Commit(ctx, localnet.Key, publish); err != nil {
		panic(err)
	}

	node, err := network.ClientContext()
	if err != nil {
		panic(err)
	}
	answer, err := types.NewQueryClient(node).Cell(ctx, &types.QueryCellRequest{Id: owner + "/greetings"})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%d %s\n", answer.Cell.Sequence, answer.Cell.Values[0])
	// Output: 1 hello
}

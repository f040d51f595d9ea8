package keeper_test

import (
	"fmt"
	"testing"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func ExampleConsumer_Register() {
	chains := newFixture(new(testing.T))
	consumer, payer := chains.consumer, chains.owner // The consumer is from Keeper.Consumer, at wiring.

	id, err := consumer.Register(chains.ctx(), payer, types.Request{
		ClientID:         chains.client.ClientID,
		Stream:           "test/price",
		Mode:             types.ModeEvery,
		CallbackGasLimit: 200_000,
		Fee:              sdk.NewCoins(sdk.NewInt64Coin("stake", 100)),
	}, sdk.NewCoins(sdk.NewInt64Coin("stake", 1000)))
	fmt.Println(id, err)

	// The source publishes, and a relayer brings the proof.
	chains.publish("9.40", "9.41")
	chains.ok(chains.prove(id))

	query, err := consumer.Query(chains.ctx(), id)
	fmt.Println(query.Status, query.Cursor.Sequence, query.Budget, err)
	// Output:
	// 1 <nil>
	// STATUS_OPEN 2 800stake <nil>
}

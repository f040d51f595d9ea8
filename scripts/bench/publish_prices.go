package main

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/cosmos/gogoproto/proto"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/codec"
	addresscodec "github.com/cosmos/cosmos-sdk/codec/address"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/runtime"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/address"
	authkeeper "github.com/cosmos/cosmos-sdk/x/auth/keeper"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	bankkeeper "github.com/cosmos/cosmos-sdk/x/bank/keeper"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// publishPrices compares the time that a unit of gas buys in the messages that do
// the most work for their price, and in a bank send.
func publishPrices(ctx context.Context, r *report) error {
	const (
		small = types.MaxCellValues
		large = 8 // values that fill a cell
	)
	largeBytes := (types.MaxCellBytes-types.CellHeadBytes)/large - 4
	cases := []struct {
		name  string
		trial func(gas *uint64) trial
	}{
		{"bank_send", bankSendTrial},
		{"empty_values", updateTrial(10, 10, make([][]byte, types.MaxCellValues))},
		{"empty_calls", updateTrial(5000, 1, [][]byte{nil})},
		{"new_streams", updateTrial(1000, 1000, [][]byte{nil})},
		{"full_cells", updateTrial(10, 10, slices.Repeat([][]byte{make([]byte, largeBytes)}, large))},
		{"fork_empty_values", forkTrial(small, 0, true)},
		{"fork_large_values", forkTrial(large, largeBytes, true)},
		{"fork_staged_values", forkTrial(small, 0, false)},
	}
	gas := make([]uint64, len(cases))
	trials := make([]trial, len(cases))
	for i, c := range cases {
		trials[i] = c.trial(&gas[i])
	}
	costs, err := fastest(ctx, 15, trials...)
	if err != nil {
		return err
	}
	perGas := make([]float64, len(cases))
	for i := range cases {
		perGas[i] = float64(costs[i].time.Nanoseconds()) / float64(gas[i])
	}
	r.add("publish_worst_time_per_gas_over_send", slices.Max(perGas[1:])/perGas[0], atMost(1))
	for i, c := range cases {
		r.add("publish_"+c.name+"_ns_per_gas", perGas[i], noTarget)
	}
	return nil
}

// updateTrial spreads so many messages, each with the same values, over so many new streams.
func updateTrial(messages, streams int, values [][]byte) func(*uint64) trial {
	msgs := make([]*types.MsgUpdateState, messages)
	for i := range msgs {
		msgs[i] = &types.MsgUpdateState{Owner: benchAccount(0).String(), Name: strconv.Itoa(i % streams), Values: values}
	}
	return func(gas *uint64) trial {
		return func() (cost, error) {
			chain := startChain()
			return timedMessages(chain, gas, msgs, keeper.NewMsgServer(chain.Keeper).UpdateState)
		}
	}
}

// forkTrial forks a full cell just before its last value, so that all of it is hashed.
func forkTrial(values, valueBytes int, committed bool) func(*uint64) trial {
	msgs := make([]*types.MsgFork, 20)
	for i := range msgs {
		msgs[i] = &types.MsgFork{
			Owner: benchAccount(0).String(), Name: strconv.Itoa(i),
			Parent: "bench/parent", ParentSequence: uint64(values - 1), Values: [][]byte{nil},
		}
	}
	return func(gas *uint64) trial {
		return func() (cost, error) {
			chain := startChain()
			pub := chain.Keeper.Publisher("bench")
			for range values {
				if _, err := pub.UpdateState(chain.Context(), "parent", make([]byte, valueBytes)); err != nil {
					return cost{}, err
				}
			}
			if committed {
				chain.NextBlock()
			}
			return timedMessages(chain, gas, msgs, keeper.NewMsgServer(chain.Keeper).Fork)
		}
	}
}

// bankSendTrial runs the SDK's own MsgSend between 1,000 pairs of funded accounts.
func bankSendTrial(gas *uint64) trial {
	const sends, minter = 1000, "mint"
	registry := codectypes.NewInterfaceRegistry()
	authtypes.RegisterInterfaces(registry)
	cdc := codec.NewProtoCodec(registry)
	prefix := sdk.GetConfig().GetBech32AccountAddrPrefix()
	funds := sdk.NewCoins(sdk.NewInt64Coin("stake", 1_000_000))
	msgs := make([]*banktypes.MsgSend, sends)
	for i := range msgs {
		msgs[i] = banktypes.NewMsgSend(benchAccount(i), benchAccount(sends+i), sdk.NewCoins(sdk.NewInt64Coin("stake", 1)))
	}
	return func() (cost, error) {
		authKey, bankKey := storetypes.NewKVStoreKey(authtypes.StoreKey), storetypes.NewKVStoreKey(banktypes.StoreKey)
		chain := startChain(authKey, bankKey)
		accounts := authkeeper.NewAccountKeeper(cdc, runtime.NewKVStoreService(authKey), authtypes.ProtoBaseAccount,
			map[string][]string{minter: {authtypes.Minter}}, addresscodec.NewBech32Codec(prefix), prefix, chain.Authority)
		bank := bankkeeper.NewBaseKeeper(cdc, runtime.NewKVStoreService(bankKey), accounts, nil, chain.Authority, log.NewNopLogger())
		ctx := chain.Context()
		err := bank.SetParams(ctx, banktypes.DefaultParams())
		for i := range 2 * sends {
			err = errors.Join(err, bank.MintCoins(ctx, minter, funds), bank.SendCoinsFromModuleToAccount(ctx, minter, benchAccount(i), funds))
		}
		if err != nil {
			return cost{}, err
		}
		chain.NextBlock()
		return timedMessages(chain, gas, msgs, bankkeeper.NewMsgServerImpl(bank).Send)
	}
}

// timedMessages decodes and executes the messages as one transaction, through flush
// and commit. Gas includes the SDK's price for their bytes.
func timedMessages[M, R any, P interface {
	*M
	proto.Message
}](chain *streamtest.Chain, gas *uint64, msgs []P, handle func(context.Context, P) (R, error)) (cost, error) {
	encoded := make([][]byte, len(msgs))
	for i, msg := range msgs {
		var err error
		if encoded[i], err = proto.Marshal(msg); err != nil {
			return cost{}, err
		}
	}
	return timedBlock(chain, gas, func(block sdk.Context) error {
		ctx, write := block.CacheContext()
		defer write()
		for _, raw := range encoded {
			ctx.GasMeter().ConsumeGas(authtypes.DefaultTxSizeCostPerByte*uint64(len(raw)), "transaction size")
			msg := P(new(M))
			if err := proto.Unmarshal(raw, msg); err != nil {
				return err
			}
			if _, err := handle(ctx, msg); err != nil {
				return err
			}
		}
		return nil
	})
}

func benchAccount(i int) sdk.AccAddress { return address.Hash("bench", []byte(strconv.Itoa(i)))[:20] }

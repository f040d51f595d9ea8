package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	rpchttp "github.com/cometbft/cometbft/rpc/client/http"

	"github.com/cosmos/cosmos-sdk/client/tx"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/query"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	oracleStreams    = 200
	oracleBlocks     = 60
	oracleValues     = 1_000_000 // at full speed
	oracleValueBytes = 100
	oracleRounds     = 3
)

// oracleSuite runs "vstreamd publish --many" against chains with blocks of 1 s.
func oracleSuite(ctx context.Context, r *report) error {
	folder, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	binary, err := buildVstreamd(ctx, folder)
	if err != nil {
		return err
	}
	on := func(work func(oracle) error) error {
		return withNetwork(ctx, localnet.Config{BlockTime: time.Second}, func(network *localnet.Network) error { return work(oracle{network, binary}) })
	}
	if err := on(func(o oracle) error { return o.everyBlock(ctx, r) }); err != nil {
		return err
	}

	input := filepath.Join(folder, "values.jsonl")
	var lines bytes.Buffer
	for i := range oracleValues {
		writePrice(&lines, i%oracleStreams, fmt.Sprintf("%0*d", oracleValueBytes, i))
	}
	if err := os.WriteFile(input, lines.Bytes(), 0o600); err != nil {
		return err
	}
	var ours, direct []time.Duration
	for range oracleRounds {
		var sent []sdk.Tx
		err := on(func(o oracle) error {
			took, txs, err := o.fullSpeed(ctx, input)
			ours, sent = append(ours, took), txs
			return err
		})
		if err == nil {
			err = on(func(o oracle) error {
				took, err := o.replay(ctx, sent)
				direct = append(direct, took)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	r.add("oracle_rate_over_presigned", ratio(median(direct), median(ours)), atLeast(0.8))
	r.add("oracle_values_per_second", oracleValues/median(ours).Seconds(), noTarget)
	r.add("oracle_presigned_values_per_second", oracleValues/median(direct).Seconds(), noTarget)
	return nil
}

type oracle struct {
	*localnet.Network
	binary string
}

func writePrice(w io.Writer, stream int, value string) {
	fmt.Fprintf(w, `{"stream":"price/%03d","value":%q}`+"\n", stream, value)
}

func (o oracle) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, o.binary, append([]string{
		"publish", "--many", "--first-sequence", "1", "--home", o.Home(), "--node", o.RPC, "--from", localnet.Key, "--keyring-backend", "test",
	}, args...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

// everyBlock gives each stream a value after each commit, and counts the blocks that lack one.
func (o oracle) everyBlock(ctx context.Context, r *report) error {
	const warmUp = 3 // blocks, in which the process starts
	cmd := o.command(ctx)
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	var first int64
	for height, commitErr := range commitHeights(ctx, o.RPC) {
		if first == 0 {
			first = height + warmUp + 1
		}
		if err = commitErr; err != nil || height == first+oracleBlocks-1 {
			break
		}
		lines := bufio.NewWriter(pipe)
		for stream := range oracleStreams {
			writePrice(lines, stream, fmt.Sprintf(`{"cents":%d}`, 900+height))
		}
		if err = lines.Flush(); err != nil {
			break
		}
	}
	if err := errors.Join(err, pipe.Close(), cmd.Wait()); err != nil {
		return err
	}

	node, err := o.ClientContext()
	if err != nil {
		return err
	}
	missed := 0
	for height := first; height < first+oracleBlocks; height++ {
		res, err := types.NewQueryClient(node.WithHeight(height)).Streams(ctx, &types.QueryStreamsRequest{
			Prefix: o.Address(localnet.Key) + "/", Pagination: &query.PageRequest{Limit: oracleStreams},
		})
		if err != nil {
			return err
		}
		if len(res.Streams) < oracleStreams || slices.ContainsFunc(res.Streams, func(head types.StreamHead) bool { return head.Height != height }) {
			missed++
		}
	}
	r.add("oracle_missed_blocks", float64(missed), atMost(0))
	return nil
}

// fullSpeed times the whole process on a file, and returns the transactions that it sent.
func (o oracle) fullSpeed(ctx context.Context, input string) (_ time.Duration, sent []sdk.Tx, _ error) {
	if err := o.WaitBlocks(ctx, 1); err != nil {
		return 0, nil, err
	}
	began := time.Now()
	output, err := o.command(ctx, input).Output()
	took := time.Since(began)
	var summary struct{ Values int }
	if err := errors.Join(err, json.Unmarshal(output, &summary), expectCount("values published", summary.Values, oracleValues)); err != nil {
		return 0, nil, err
	}
	node, err := o.ClientContext()
	if err != nil {
		return 0, nil, err
	}
	last, err := o.Height(ctx)
	for height := int64(1); height <= last && err == nil; height++ {
		block, err := node.Client.Block(ctx, &height)
		if err != nil {
			return 0, nil, err
		}
		for _, raw := range block.Block.Txs {
			decoded, err := o.TxConfig.TxDecoder()(raw)
			if err != nil {
				return 0, nil, err
			}
			sent = append(sent, decoded)
		}
	}
	return took, sent, err
}

// replay signs the same messages for this chain, and then times them from the first broadcast
// to the last commit.
func (o oracle) replay(ctx context.Context, sent []sdk.Tx) (time.Duration, error) {
	node, err := o.ClientContext()
	if err != nil {
		return 0, err
	}
	owner := o.Address(localnet.Key)
	account, err := node.AccountRetriever.GetAccount(node, sdk.MustAccAddressFromBech32(owner))
	if err != nil {
		return 0, err
	}
	factory := tx.Factory{}.WithTxConfig(o.TxConfig).WithKeybase(o.Keyring).WithChainID(o.ChainID()).
		WithAccountNumber(account.GetAccountNumber()).WithSignMode(signing.SignMode_SIGN_MODE_DIRECT)
	signed := make([][]byte, len(sent))
	for i, original := range sent {
		for _, msg := range original.GetMsgs() {
			msg.(*types.MsgUpdateState).Owner = owner
		}
		factory = factory.WithSequence(account.GetSequence() + uint64(i)).WithGas(original.(sdk.FeeTx).GetGas())
		builder, err := factory.BuildUnsignedTx(original.GetMsgs()...)
		if err == nil {
			err = tx.Sign(ctx, factory, localnet.Key, builder, true)
		}
		if err == nil {
			signed[i], err = o.TxConfig.TxEncoder()(builder.GetTx())
		}
		if err != nil {
			return 0, err
		}
	}

	// Over HTTP, as the publisher's go.
	remote, err := rpchttp.New(o.RPC, "/websocket")
	if err == nil {
		err = o.WaitBlocks(ctx, 1)
	}
	if err != nil {
		return 0, err
	}
	began := time.Now()
	for _, raw := range signed {
		if res, err := remote.BroadcastTxSync(ctx, raw); err != nil {
			return 0, err
		} else if res.Code != 0 {
			return 0, errors.New(res.Log)
		}
	}
	for want := account.GetSequence() + uint64(len(signed)); account.GetSequence() < want; time.Sleep(20 * time.Millisecond) {
		if account, err = node.AccountRetriever.GetAccount(node, account.GetAddress()); errors.Join(err, ctx.Err()) != nil {
			return 0, errors.Join(err, ctx.Err())
		}
	}
	took := time.Since(began)

	res, err := types.NewQueryClient(node).Streams(ctx, &types.QueryStreamsRequest{Prefix: owner + "/", Pagination: &query.PageRequest{Limit: oracleStreams}})
	values := 0
	for _, head := range res.GetStreams() {
		values += int(head.Sequence)
	}
	return took, errors.Join(err, expectCount("values of the signed transactions", values, oracleValues))
}

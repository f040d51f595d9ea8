package relayer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	abci "github.com/cometbft/cometbft/abci/types"
	cmttypes "github.com/cometbft/cometbft/types"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	requestTimeout = 30 * time.Second
	// commitPatience ends the wait for a transaction that a mempool may have dropped.
	// Giving up is safe: should it land later, it is a replay.
	commitPatience = time.Minute
)

// destination is the chain that has the queries, and the account that answers them.
type destination struct {
	*txnode.Node
	chainID, address string
	signer           publish.Signer
	gasPrices        sdk.DecCoins
	metrics          *metrics
}

func dialDestination(ctx context.Context, config Config, metrics *metrics) (*destination, error) {
	node, err := txnode.New(config.Node, requestTimeout)
	if err != nil {
		return nil, err
	}
	d := &destination{Node: node, signer: config.Signer, gasPrices: config.GasPrices, metrics: metrics}
	if err := d.introduce(ctx); err != nil {
		d.Close()
		return nil, fmt.Errorf("the destination at %s: %w", d.Name, err)
	}
	return d, nil
}

func (d *destination) introduce(ctx context.Context) (err error) {
	if d.chainID, err = d.ChainID(ctx); err != nil {
		return fmt.Errorf("%w; name the CometBFT RPC port of a node that is up", err)
	}
	prefix, err := d.AddressPrefix(ctx)
	if err != nil {
		return err
	}
	if d.address, err = bech32.ConvertAndEncode(prefix, d.signer.PubKey().Address()); err != nil {
		return err
	}
	if _, err := d.Account(ctx, d.address, 0); err != nil {
		return err
	}
	return d.Query(ctx, "/vstreamicq.v1.Query/Params", 0, &types.QueryParamsRequest{}, &types.QueryParamsResponse{})
}

func (d *destination) pending(ctx context.Context, clientID string) (queries []types.StreamQuery, _ error) {
	for page := new(query.PageRequest); ; {
		var res types.QueryPendingResponse
		if err := d.Query(ctx, "/vstreamicq.v1.Query/Pending", 0, &types.QueryPendingRequest{ClientId: clientID, Pagination: page}, &res); err != nil {
			return nil, err
		}
		queries = append(queries, res.Queries...)
		if page.Key = res.Pagination.GetNextKey(); len(page.Key) == 0 {
			return queries, nil
		}
	}
}

func (d *destination) show(ctx context.Context, id uint64) (res types.QueryShowResponse, err error) {
	err = d.Query(ctx, "/vstreamicq.v1.Query/Show", 0, &types.QueryShowRequest{Id: id}, &res)
	return res, err
}

// draft is the account's next transaction, as of a height.
type draft struct {
	*destination
	tx     txnode.Tx
	height int64
	maxGas uint64
}

func (d *destination) draft(ctx context.Context, maxGas uint64) (*draft, error) {
	height, err := d.Height(ctx)
	if err != nil {
		return nil, err
	}
	account, err := d.Account(ctx, d.address, height)
	if err != nil {
		return nil, err
	}
	consensus, err := d.RPC.ConsensusParams(ctx, &height)
	if err != nil {
		return nil, err
	}
	if limit := consensus.ConsensusParams.Block.MaxGas; limit > 0 {
		maxGas = min(maxGas, uint64(limit))
	}
	return &draft{destination: d, height: height, maxGas: maxGas, tx: txnode.Tx{
		ChainID: d.chainID, PubKey: d.signer.PubKey(), AccountNumber: account.AccountNumber, Sequence: account.Sequence, GasPrices: d.gasPrices,
	}}, nil
}

// estimate returns a gas limit for the messages, with a margin.
func (d *draft) estimate(ctx context.Context, msgs []sdk.Msg) (uint64, error) {
	tx := d.tx
	tx.Msgs, tx.Gas = msgs, 1 // The smallest fee, so that the cost of paying one is counted.
	unsigned, err := tx.Encode(func([]byte) ([]byte, error) { return nil, nil })
	if err != nil {
		return 0, err
	}
	used, err := d.Simulate(ctx, unsigned)
	return used + used/5, err
}

var errNotIncluded = errors.New("no block has included it")

// commit sends the messages and waits for their block. The error of a transaction that
// failed there is a [*txnode.Refusal]. The result is nil if the node keeps none.
func (d *draft) commit(ctx context.Context, msgs []sdk.Msg, gas uint64) (*abci.ExecTxResult, error) {
	tx := d.tx
	// The height in the memo keeps a repeat from being taken for one in the mempool's cache.
	tx.Msgs, tx.Gas, tx.Memo = msgs, min(gas, d.maxGas), fmt.Sprint("vstream relay ", d.height)
	signed, err := tx.Encode(d.signer.Sign)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	checked, err := d.RPC.BroadcastTxSync(ctx, signed)
	if err != nil {
		return nil, err
	}
	if checked.Code != 0 {
		refusal := &txnode.Refusal{Codespace: checked.Codespace, Code: checked.Code, Log: checked.Log}
		if errors.Is(refusal, sdkerrors.ErrInsufficientFee) {
			return nil, fmt.Errorf("the mempool refused the transaction: %s; set --gas-prices to what the node asks", refusal.Error())
		}
		return nil, fmt.Errorf("the mempool refused the transaction: %s", refusal.Error())
	}

	result, err := backoff.RetryWithData(func() (*abci.ExecTxResult, error) { return d.find(ctx, signed) }, retry.ForBlock(ctx, commitPatience))
	if err != nil || result == nil {
		d.metrics.transactions.WithLabelValues("unknown").Inc()
		if err != nil {
			err = fmt.Errorf("transaction %s: %w", checked.Hash, err)
		}
		return nil, err
	}
	d.metrics.gas.Add(float64(result.GasUsed))
	if !result.IsOK() {
		d.metrics.transactions.WithLabelValues("failed").Inc()
		return nil, fmt.Errorf("transaction %s failed: %w", checked.Hash, &txnode.Refusal{Codespace: result.Codespace, Code: result.Code, Log: result.Log})
	}
	d.metrics.transactions.WithLabelValues("ok").Inc()
	return result, nil
}

// find looks through the new blocks for the one that used the account's sequence. It
// needs no transaction index on the node.
func (d *draft) find(ctx context.Context, tx cmttypes.Tx) (*abci.ExecTxResult, error) {
	tip, err := d.Height(ctx)
	if err != nil {
		return nil, err
	}
	for ; d.height < tip; d.height++ {
		height := d.height + 1
		account, err := d.Account(ctx, d.address, height)
		if err != nil {
			return nil, err
		}
		if account.Sequence == d.tx.Sequence {
			continue
		}
		block, err := d.RPC.Block(ctx, &height)
		if err != nil {
			return nil, err
		}
		index := block.Block.Txs.Index(tx)
		if index < 0 {
			return nil, backoff.Permanent(errors.New("another transaction of the account took its place; give each relayer a key of its own"))
		}
		if results, err := d.RPC.BlockResults(ctx, &height); err == nil && index < len(results.TxsResults) {
			return results.TxsResults[index], nil
		}
		return nil, nil // The next round reads the outcome from the state.
	}
	return nil, errNotIncluded
}

package relayer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// commitPatience ends the wait for a transaction that a mempool may have dropped.
// Giving up is safe: should it land later, it is a replay.
const commitPatience = time.Minute

// destination is the chain that has the queries, and the account that answers them.
type destination struct {
	*txnode.Chain
	chainID, address string
	signer           publish.Signer
	gasPrices        sdk.DecCoins
	metrics          *metrics
}

func dialDestination(ctx context.Context, config Config, metrics *metrics) (*destination, error) {
	chain, err := txnode.Open(txnode.Options{
		Options: transport.Options{Headers: config.Headers, RootCAs: config.RootCAs, Timeout: config.RequestTimeout, Logger: config.Logger},
	}, config.Node)
	if err != nil {
		return nil, err
	}
	d := &destination{Chain: chain, signer: config.Signer, gasPrices: config.GasPrices, metrics: metrics}
	if err := d.introduce(ctx); err != nil {
		d.Close()
		return nil, fmt.Errorf("the destination: %w", err)
	}
	return d, nil
}

func (d *destination) introduce(ctx context.Context) (err error) {
	if d.chainID, err = d.Reach(ctx); err != nil {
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
	blockGas, err := d.BlockGas(ctx, height)
	if err != nil {
		return nil, err
	}
	return &draft{destination: d, height: height, maxGas: min(maxGas, blockGas), tx: txnode.Tx{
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

// commit sends the messages and waits for their block. The error of a transaction that
// failed there is a [*txnode.Refusal]. The result is nil if the node gives none.
func (d *draft) commit(ctx context.Context, msgs []sdk.Msg, gas uint64) (*txnode.Result, error) {
	tx := d.tx
	// The height in the memo keeps a repeat from being taken for one in the mempool's cache.
	tx.Msgs, tx.Gas, tx.Memo = msgs, min(gas, d.maxGas), fmt.Sprint("vstream relay ", d.height)
	signed, err := tx.Encode(d.signer.Sign)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	_, err = d.Broadcast(ctx, signed)
	switch _, refused := errors.AsType[*txnode.Refusal](err); {
	case err == nil:
	case errors.Is(err, sdkerrors.ErrInsufficientFee):
		return nil, fmt.Errorf("the mempool refused the transaction: %s; set --gas-prices to what the node asks", err.Error())
	case refused:
		return nil, fmt.Errorf("the mempool refused the transaction: %s", err.Error())
	default:
		return nil, err
	}

	var result *txnode.Result
	err = d.Persist(ctx, commitPatience, func() bool { return true }, func(ctx context.Context) (err error) {
		result, err = d.find(ctx, signed)
		return err
	})
	if err != nil || result == nil {
		d.metrics.transactions.WithLabelValues("unknown").Inc()
		if err != nil {
			err = fmt.Errorf("transaction %X: %w", sha256.Sum256(signed), err)
		}
		return nil, err
	}
	d.metrics.gas.Add(float64(result.GasUsed))
	if result.Err != nil {
		d.metrics.transactions.WithLabelValues("failed").Inc()
		return nil, fmt.Errorf("transaction %X failed: %w", sha256.Sum256(signed), result.Err)
	}
	d.metrics.transactions.WithLabelValues("ok").Inc()
	return result, nil
}

// find looks through the new blocks for the one that used the account's sequence. It
// needs no transaction index on the node.
func (d *draft) find(ctx context.Context, tx []byte) (*txnode.Result, error) {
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
		txs, err := d.Txs(ctx, height)
		if txnode.Withheld(err) {
			return nil, nil // The next round reads the outcome from the state.
		} else if err != nil {
			return nil, err
		}
		index := slices.IndexFunc(txs, func(included []byte) bool { return bytes.Equal(included, tx) })
		if index < 0 {
			return nil, pool.Fatal(errors.New("another transaction of the account took its place; give each relayer a key of its own"))
		}
		if result, err := d.Result(ctx, height, index, len(txs)); err == nil {
			return &result, nil
		}
		return nil, nil // As above.
	}
	return nil, txnode.ErrWaiting
}

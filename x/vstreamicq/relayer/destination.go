package relayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// commitPatience ends the work on one transaction. Giving up is safe: should it land later,
// it is a replay.
const commitPatience = time.Minute

// destination is the chain that has the queries, and the account that answers them.
type destination struct {
	*txnode.Chain
	chainID, address string
	sender           *txnode.Sender
	metrics          *metrics
}

func dialDestination(ctx context.Context, config Config, metrics *metrics) (*destination, error) {
	chain, err := txnode.Open(txnode.Options{
		Options: transport.Options{Headers: config.Headers, RootCAs: config.RootCAs, Timeout: config.RequestTimeout, Logger: config.Logger},
	}, txnode.Addresses(config.Node, config.Nodes)...)
	if err != nil {
		return nil, err
	}
	d := &destination{Chain: chain, metrics: metrics}
	if err := d.introduce(ctx, config); err != nil {
		d.Close()
		return nil, fmt.Errorf("the destination: %w", err)
	}
	return d, nil
}

func (d *destination) introduce(ctx context.Context, config Config) (err error) {
	if d.chainID, err = d.Reach(ctx); err != nil {
		return fmt.Errorf("%w; name the CometBFT RPC port of a node that is up", err)
	}
	// A node that is behind may not know the account, or the client that it has created.
	if _, err := d.Newest(ctx); err != nil {
		return err
	}
	prefix, err := d.AddressPrefix(ctx)
	if err != nil {
		return err
	}
	if _, err := sdk.GetFromBech32(config.FeeGranter, prefix); err != nil && config.FeeGranter != "" {
		return fmt.Errorf("the fee granter %q is not an address of this chain: %w", config.FeeGranter, err)
	}
	if d.address, err = bech32.ConvertAndEncode(prefix, config.Signer.PubKey().Address()); err != nil {
		return err
	}
	if _, err := d.Account(ctx, d.address, 0); err != nil {
		return err
	}
	d.sender = d.Sender(d.address, txnode.Tx{
		ChainID: d.chainID, PubKey: config.Signer.PubKey(), Memo: "vstream relay", GasPrices: config.GasPrices, FeeGranter: config.FeeGranter,
	}, config.Signer.Sign)
	return d.Query(ctx, "/vstreamicq.v1.Query/Params", 0, &types.QueryParamsRequest{}, &types.QueryParamsResponse{})
}

// catchUp waits for a node that has all that was seen before. Later questions go to that one.
func (d *destination) catchUp(ctx context.Context) error {
	var err error
	patient := d.Persist(ctx, commitPatience, nil, func(ctx context.Context) error {
		if err = d.sender.Advance(ctx); errors.Is(err, txnode.ErrWaiting) {
			return err
		}
		return nil // the round reports it, and is tried again
	})
	return cmp.Or(patient, err)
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

// draft is the account's next transaction.
type draft struct {
	*destination
	maxGas uint64
}

func (d *destination) draft(ctx context.Context, maxGas uint64) (*draft, error) {
	if err := d.catchUp(ctx); err != nil {
		return nil, err
	}
	blockGas, err := d.BlockGas(ctx, d.sender.Height())
	return &draft{d, min(maxGas, blockGas)}, err
}

// estimate returns a gas limit for the messages, with a margin.
func (d *draft) estimate(ctx context.Context, msgs []sdk.Msg) (uint64, error) {
	used, err := d.sender.Simulate(ctx, msgs)
	return used + used/5, err
}

// commit sends the messages and waits for their block. The error of a transaction that
// failed there is a [*txnode.Refusal]. The result is nil if the nodes give none: the next
// round reads the outcome from the state.
func (d *draft) commit(ctx context.Context, msgs []sdk.Msg, gas uint64) (*txnode.Result, error) {
	defer d.sender.Abandon()
	count := func(result string) { d.metrics.transactions.WithLabelValues(result).Inc() }
	p := d.sender.Add(msgs, min(gas, d.maxGas))
	err := d.Persist(ctx, commitPatience, func() bool { return true }, func(ctx context.Context) error {
		if err := d.sender.Advance(ctx); err != nil {
			return err
		}
		if p.Fate == txnode.Dropped {
			count("dropped")
			p = d.sender.Add(msgs, min(gas, d.maxGas))
		}
		if err := d.sender.Offer(ctx); err != nil || p.Fate != txnode.Pending {
			return err
		}
		return txnode.ErrWaiting
	})
	if err != nil {
		err = errors.Join(err, d.sender.Expire(ctx, commitPatience))
	}
	if p.Result != nil {
		d.metrics.gas.Add(float64(p.Result.GasUsed))
	}
	switch p.Fate {
	case txnode.Committed:
		count("ok")
		return p.Result, nil
	case txnode.Failed:
		count("failed")
		return nil, p.Err
	case txnode.Refused:
		return nil, explainRefusal(p.Err)
	case txnode.Unread:
		count("unknown")
		return nil, nil
	case txnode.Dropped:
		count("dropped")
	default:
		count("unknown")
	}
	return nil, errors.New(err.Error()) // whatever a mempool said, it blames no message
}

// explainRefusal keeps only a refusal of the size from being taken for a message's fault.
func explainRefusal(err error) error {
	switch {
	case txnode.TooLarge(err):
		return err
	case errors.Is(err, sdkerrors.ErrInsufficientFee):
		return fmt.Errorf("the mempool refused the transaction: %s; set --gas-prices to what the node asks", err.Error())
	}
	return fmt.Errorf("the mempool refused the transaction: %s", err.Error())
}

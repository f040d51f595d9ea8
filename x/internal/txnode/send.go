package txnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	blockReply   = 140 << 20 // CometBFT's largest block, in base64
	resultsReply = 64 << 20
	checkReply   = 8 << 20 // a refusal may quote the transaction
)

// Simulate returns the gas that an encoded transaction uses. The ABCI path, unlike the
// gRPC service, keeps an error's code.
func (c *Chain) Simulate(ctx context.Context, tx []byte) (uint64, error) {
	var simulation struct {
		GasInfo struct {
			GasUsed uint64 `json:"gas_used,string"`
		} `json:"gas_info"`
	}
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		result, err := n.Query(ctx, transport.Query{Path: "/app/simulate", Data: tx})
		if err == nil && (json.Unmarshal(result.Value, &simulation) != nil || simulation.GasInfo.GasUsed == 0) {
			return errors.New("its simulation names no gas")
		}
		return n.refusal(err)
	})
	return simulation.GasInfo.GasUsed, err
}

// Broadcast returns nil once a mempool has the transaction. Whatever the error, it reports
// whether one may have taken it.
func (c *Chain) Broadcast(ctx context.Context, tx []byte) (arrived bool, _ error) {
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		checked, err := transport.Call[Refusal](ctx, n.Client, "broadcast_tx_sync", map[string][]byte{"tx": tx}, checkReply)
		switch {
		case err == nil && checked.Code != 0:
			checked.Log = n.Scrub(checked.Log)
			return checked
		case TooLarge(err), Withheld(err):
			return err
		}
		if arrived = true; err != nil && strings.Contains(err.Error(), "tx already exists in cache") {
			return nil
		}
		return err
	})
	return arrived, err
}

// sizeRefusal matches the limits of a mempool and of a block.
var sizeRefusal = regexp.MustCompile(`(?i)tx too large|tx size is too big`)

// TooLarge reports whether a transaction was refused for its size, by a node or a proxy before it.
func TooLarge(err error) bool {
	return err != nil && (transport.MeaningOf(err) == transport.TooLarge || sizeRefusal.MatchString(err.Error()))
}

// Txs returns the transactions of a block.
func (c *Chain) Txs(ctx context.Context, height int64) ([][]byte, error) {
	reply, err := callAt[struct {
		Block *struct {
			Data struct {
				Txs [][]byte `json:"txs"`
			} `json:"data"`
		} `json:"block"`
	}](ctx, c, "block", height, blockReply)
	if err != nil {
		return nil, err
	}
	if reply.Block == nil {
		return nil, fmt.Errorf("the node has no block %d", height)
	}
	return reply.Block.Data.Txs, nil
}

// Result is what a transaction did in its block.
type Result struct {
	Err     error   `json:"-"` // a *Refusal, if it failed
	Data    []byte  `json:"data"`
	GasUsed int64   `json:"gas_used,string"`
	Events  []Event `json:"events"`
}

// Event is one that a transaction emitted.
type Event struct {
	Type       string
	Attributes []struct{ Key, Value string }
}

// Result returns that of the transaction at an index of a block that has count of them.
func (c *Chain) Result(ctx context.Context, height int64, index, count int) (result Result, _ error) {
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		reply, err := transport.Call[struct {
			Results []json.RawMessage `json:"txs_results"`
		}](ctx, n.Client, "block_results", atHeight(height), resultsReply)
		if err != nil {
			return err
		}
		if len(reply.Results) != count {
			return fmt.Errorf("it has %d results for the %d transactions of block %d", len(reply.Results), count, height)
		}
		var refusal Refusal
		if err := errors.Join(json.Unmarshal(reply.Results[index], &result), json.Unmarshal(reply.Results[index], &refusal)); err != nil {
			return fmt.Errorf("its results of block %d are malformed: %w", height, err)
		}
		if refusal.Log = n.Scrub(refusal.Log); refusal.Code != 0 {
			result.Err = &refusal
		}
		return nil
	})
	return result, err
}

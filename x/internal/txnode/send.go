package txnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	blockReply   = 140 << 20 // CometBFT's largest block, in base64
	resultsReply = 64 << 20
	commitReply  = 8 << 20
	checkReply   = 8 << 20 // a refusal may quote the transaction
)

// simulate returns the gas that an encoded transaction uses. The ABCI path, unlike the
// gRPC service, keeps an error's code.
func (c *Chain) simulate(ctx context.Context, tx []byte) (uint64, error) {
	var simulation struct {
		GasInfo struct {
			GasUsed uint64 `json:"gas_used,string"`
		} `json:"gas_info"`
	}
	err := c.route(ctx, c.toMempool, func(ctx context.Context, e *endpoint) error {
		result, err := e.Source.Query(ctx, transport.Query{Path: "/app/simulate", Data: tx})
		if err == nil && (json.Unmarshal(result.Value, &simulation) != nil || simulation.GasInfo.GasUsed == 0) {
			return errors.New("its simulation names no gas")
		}
		return e.Source.refusal(err)
	})
	return simulation.GasInfo.GasUsed, err
}

// broadcast returns nil once a mempool has the transaction. Whatever the error, it reports
// whether one may have taken it.
func (c *Chain) broadcast(ctx context.Context, tx []byte) (arrived bool, _ error) {
	err := c.route(ctx, c.toMempool, func(ctx context.Context, e *endpoint) error {
		checked, err := transport.Call[Refusal](ctx, e.Source.Client, "broadcast_tx_sync", map[string][]byte{"tx": tx}, checkReply)
		switch {
		case err == nil && checked.Code != 0:
			checked.Log = e.Source.Scrub(checked.Log)
			return checked
		case TooLarge(err), Withheld(err):
			return err
		}
		if arrived = true; err != nil && seenBefore.MatchString(err.Error()) {
			return nil
		}
		return err
	})
	return arrived, err
}

var (
	// seenBefore has the words of CometBFT 0.38, and those of later versions.
	seenBefore = regexp.MustCompile(`tx already (exists in cache|seen)`)
	// sizeRefusal matches the limits of a mempool and of a block.
	sizeRefusal = regexp.MustCompile(`(?i)tx too large|tx size is too big`)
	notIndexed  = regexp.MustCompile(`tx \(\w+\) not found`)
)

// TooLarge reports whether a transaction was refused for its size, by a node or a proxy before it.
func TooLarge(err error) bool {
	return err != nil && (transport.MeaningOf(err) == transport.TooLarge || sizeRefusal.MatchString(err.Error()))
}

// txs returns the transactions of a block.
func (c *Chain) txs(ctx context.Context, height int64) ([][]byte, error) {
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
	GasUsed int64   `json:"gas_used,string"`
	Events  []Event `json:"events"`
}

// first returns the first value under a key in the events of a type, or "".
func (r *Result) first(eventType, key string) string {
	for _, event := range r.Events {
		if value := event.Attribute(key); event.Type == eventType && value != "" {
			return value
		}
	}
	return ""
}

// Event is one that a transaction emitted.
type Event struct {
	Type       string
	Attributes []struct{ Key, Value string }
}

// Attribute returns the value under a key, or "".
func (e Event) Attribute(key string) string {
	for _, attribute := range e.Attributes {
		if attribute.Key == key {
			return attribute.Value
		}
	}
	return ""
}

// result is a transaction's, as a node sends it.
type result struct {
	Result
	Refusal
}

func (n node) read(r result) *Result {
	if r.Log = n.Scrub(r.Log); r.Code != 0 {
		r.Err = &r.Refusal
	}
	return &r.Result
}

// results returns those of a block's transactions.
func (c *Chain) results(ctx context.Context, height int64) (results []*Result, _ error) {
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		reply, err := transport.Call[struct {
			Results []result `json:"txs_results"`
		}](ctx, n.Client, "block_results", atHeight(height), resultsReply)
		if err != nil {
			return err
		}
		for _, r := range reply.Results {
			results = append(results, n.read(r))
		}
		return nil
	})
	return results, err
}

// indexed looks a transaction up by its hash. The result is nil if the indexes lack it.
func (c *Chain) indexed(ctx context.Context, hash []byte) (found *Result, height int64, _ error) {
	lacking := false
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		reply, err := transport.Call[struct {
			Height int64  `json:"height,string"`
			Result result `json:"tx_result"`
		}](ctx, n.Client, "tx", map[string][]byte{"hash": hash}, resultsReply)
		switch {
		case err == nil:
			found, height = n.read(reply.Result), reply.Height
		case notIndexed.MatchString(err.Error()):
			lacking = true
			return pool.Missingf("%v", err)
		}
		return err
	})
	if lacking && errors.Is(err, pool.ErrUnavailable) {
		return nil, 0, nil
	}
	return found, height, err
}

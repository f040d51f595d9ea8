package txnode

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/cometbft/cometbft/libs/bytes"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

// ErrNoIndex means that no node searches transactions.
var ErrNoIndex = errors.New("no node offers a transaction index")

// Found is a transaction that a node's index names.
type Found struct {
	Hash   []byte
	Result Result
}

// Search returns the transactions that match an event query, from the first node that has any.
func (c *Chain) Search(ctx context.Context, query string) (found []Found, _ error) {
	var indexes, others int
	err := c.ask(ctx, func(ctx context.Context, n node) (err error) {
		switch found, err = n.search(ctx, query); {
		case transport.MeaningOf(err) == transport.Refused, err != nil && strings.Contains(err.Error(), "indexing is disabled"):
			return pool.Missingf("%v", err)
		case err == nil && len(found) == 0:
			indexes++
			return pool.Missingf("its index has no such transaction")
		}
		others++
		return err
	})
	switch {
	case err == nil || indexes > 0 && ctx.Err() == nil:
		return found, nil
	case others == 0 && errors.Is(err, pool.ErrMissing):
		return nil, ErrNoIndex
	}
	return nil, err
}

func (n node) search(ctx context.Context, query string) (found []Found, _ error) {
	const perPage, maxPages = 100, 100
	for page := 1; page <= maxPages; page++ {
		reply, err := transport.Call[struct {
			Total int `json:"total_count,string"`
			Txs   []struct {
				Hash   bytes.HexBytes `json:"hash"`
				Result Result         `json:"tx_result"`
			} `json:"txs"`
		}](ctx, n.Client, "tx_search", map[string]any{
			"query": query, "prove": false, "page": strconv.Itoa(page), "per_page": strconv.Itoa(perPage), "order_by": "asc",
		}, blockReply)
		if err != nil {
			return nil, err
		}
		for _, tx := range reply.Txs {
			found = append(found, Found{tx.Hash, tx.Result})
		}
		if len(found) >= reply.Total || len(reply.Txs) == 0 {
			break
		}
	}
	return found, nil
}

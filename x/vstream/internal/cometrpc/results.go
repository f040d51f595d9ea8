package cometrpc

import (
	"context"
	"errors"
	"strings"
)

// ErrResultsDiscarded means that a node keeps no block's events.
var ErrResultsDiscarded = errors.New("the node discards block results, which name the streams that each block changed; " +
	"set discard_abci_responses = false under [storage] in its config.toml and restart it")

// BlockCells returns the cell events of a block.
func (c *Client) BlockCells(ctx context.Context, height int64) ([]CellEvent, error) {
	results, err := Call[struct {
		Events []event `json:"finalize_block_events"`
	}](ctx, c, "block_results", heightParam(height), eventsReply)
	if refusal, ok := errors.AsType[*Error](err); ok && strings.Contains(refusal.Data, "not persisting") {
		return nil, ErrResultsDiscarded
	} else if err != nil {
		return nil, err
	}
	return cellEvents(results.Events)
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The reader's own way of asking a node.
const (
	callsInBatch  = 10
	batchesAtOnce = 16
)

// batchedTrial fetches the ticker's cells in the reader's batches, and verifies nothing. It
// knows their heights beforehand, and does not put them in order.
func batchedTrial(ctx context.Context, url string) trial {
	return func() (cost, error) {
		node := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: batchesAtOnce}}
		defer node.CloseIdleConnections()
		return timed(func() error {
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(batchesAtOnce)
			for first := 1; first <= backlogCells; first += callsInBatch {
				group.Go(func() error { return fetchBatch(ctx, node, url, first) })
			}
			return group.Wait()
		})
	}
}

func fetchBatch(ctx context.Context, node *http.Client, url string, first int) error {
	calls := make([][]byte, callsInBatch)
	for i := range calls {
		calls[i] = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"abci_query","params":{"path":%q,"data":"%x","height":"%[1]d"}}`,
			first+i, storePath, types.StreamKey(ticker.Stream))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(fmt.Appendf(nil, "[%s]", bytes.Join(calls, []byte(",")))))
	if err != nil {
		return err
	}
	res, err := node.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	var answers []struct {
		ID     int
		Result struct{ Response struct{ Value []byte } }
	}
	if err := json.NewDecoder(res.Body).Decode(&answers); err != nil {
		return err
	}
	for _, answer := range answers {
		var cell types.StreamCell
		if err := cell.Unmarshal(answer.Result.Response.Value); err != nil {
			return err
		}
		if err := expectCount("a cell's height", int(cell.Height), answer.ID); err != nil {
			return err
		}
	}
	return expectCount("answers", len(answers), callsInBatch)
}

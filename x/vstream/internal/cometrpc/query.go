package cometrpc

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	"github.com/cosmos/gogoproto/proto"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The limits on replies leave room for base64. A proof holds the cell once more,
// and a proof of absence holds two neighbours.
const (
	smallReply  = 64 << 10
	cellReply   = types.MaxStoredCellBytes*4/3 + smallReply
	proofReply  = 2 * cellReply
	moduleReply = 8 << 20
)

// Read asks for a stream's stored cell at a height, which must be positive: a node
// takes 0 to mean its latest.
type Read struct {
	ID     string
	Height int64
}

// Answer is a node's answer to a query. Without a proof, an empty value may mean
// that the height is pruned or not yet reached.
type Answer struct {
	Code   uint32              `json:"code"`
	Log    string              `json:"log"`
	Value  []byte              `json:"value"`
	Proof  *cmtcrypto.ProofOps `json:"proofOps"`
	Height int64               `json:"height,string"`
}

// Err returns the application's refusal of the query, if any.
func (a *Answer) Err() error {
	if a.Code == 0 {
		return nil
	}
	return &Error{Code: int(a.Code), Message: "query failed", Data: a.Log}
}

type queryParams struct {
	Path   string `json:"path"`
	Data   string `json:"data"`
	Height int64  `json:"height,string"`
	Prove  bool   `json:"prove"`
}

type queryResult struct {
	Response Answer `json:"response"`
}

// Query makes store queries, batched and side by side, and returns the answers in order.
func (c *Client) Query(ctx context.Context, reads []Read, prove bool) ([]*Answer, error) {
	params := make([]any, len(reads))
	for i, read := range reads {
		if read.Height < 1 {
			return nil, fmt.Errorf("cannot read %s at height %d", read.ID, read.Height)
		}
		params[i] = queryParams{"/store/" + types.StoreKey + "/key", hex.EncodeToString(types.StreamKey(read.ID)), read.Height, prove}
	}
	limit := int64(cellReply)
	if prove {
		limit = proofReply
	}
	results, err := callEach[queryResult](ctx, c, "abci_query", params, limit)
	if err != nil {
		return nil, err
	}
	answers := make([]*Answer, len(results))
	for i, result := range results {
		answers[i] = &result.Response
	}
	return answers, nil
}

// QueryModule calls a method of the module's Query service at a height, or at the
// latest if that is 0.
func (c *Client) QueryModule(ctx context.Context, method string, height int64, req, res proto.Message) error {
	data, err := proto.Marshal(req)
	if err != nil {
		return err
	}
	params := queryParams{Path: "/vstream.v1.Query/" + method, Data: hex.EncodeToString(data), Height: height}
	result, err := Call[queryResult](ctx, c, "abci_query", params, moduleReply)
	if err != nil {
		return err
	}
	if err := result.Response.Err(); err != nil {
		return err
	}
	return proto.Unmarshal(result.Response.Value, res)
}

// ChainID returns the chain that the node says it is on.
func (c *Client) ChainID(ctx context.Context) (string, error) {
	status, err := Call[struct {
		NodeInfo struct {
			Network string `json:"network"`
		} `json:"node_info"`
	}](ctx, c, "status", struct{}{}, smallReply)
	if err != nil {
		return "", err
	}
	return status.NodeInfo.Network, nil
}

// Height returns the last height that the application committed. The node has its
// header, its results and its state, which is not so of the height in its status.
func (c *Client) Height(ctx context.Context) (int64, error) {
	info, err := Call[struct {
		Response struct {
			Height int64 `json:"last_block_height,string"`
		} `json:"response"`
	}](ctx, c, "abci_info", struct{}{}, smallReply)
	if err != nil {
		return 0, err
	}
	return info.Response.Height, nil
}

func heightParam(height int64) map[string]string {
	return map[string]string{"height": strconv.FormatInt(height, 10)}
}

package transport

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	"github.com/cosmos/gogoproto/proto"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// SmallReply is the limit for a reply that holds no data of any size.
	SmallReply   = 64 << 10
	serviceReply = 8 << 20
	// doubtAfter is how long a node may report one height before it is asked in another way.
	doubtAfter = 2 * time.Second
)

// Query is an ABCI query. Height 0 is the node's newest.
type Query struct {
	Path   string
	Data   []byte
	Height int64
	Prove  bool
}

// Result is the application's answer to a query.
type Result struct {
	Value  []byte
	Proof  *cmtcrypto.ProofOps
	Height int64
	// Err is the application's refusal: an [*Error] with its code and log.
	Err error
}

type queryParams struct {
	Path   string `json:"path"`
	Data   string `json:"data"`
	Height int64  `json:"height,string"`
	Prove  bool   `json:"prove"`
}

type queryResult struct {
	Response struct {
		Code      int                 `json:"code"`
		Codespace string              `json:"codespace"`
		Log       string              `json:"log"`
		Value     []byte              `json:"value"`
		Proof     *cmtcrypto.ProofOps `json:"proofOps"`
		Height    int64               `json:"height,string"`
	} `json:"response"`
}

// QueryEach makes queries, batched and side by side, and returns the results in order.
func (c *Client) QueryEach(ctx context.Context, queries []Query, limitEach int64) ([]Result, error) {
	params := make([]any, len(queries))
	for i, q := range queries {
		params[i] = queryParams{q.Path, hex.EncodeToString(q.Data), q.Height, q.Prove}
	}
	replies, err := callEach[queryResult](ctx, c, "abci_query", params, limitEach)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(replies))
	for i, reply := range replies {
		r := reply.Response
		results[i] = Result{Value: r.Value, Proof: r.Proof, Height: r.Height}
		if r.Code != 0 || len(r.Value) == 0 && r.Log != "" { // without a proof, only the log tells of a pruned height
			results[i].Err = c.Refusal(Reply{Status: http.StatusOK}, Answer{From: Application, Code: r.Code, Codespace: r.Codespace, Text: r.Log})
		}
	}
	return results, nil
}

// Query makes one query. The application's refusal is its error.
func (c *Client) Query(ctx context.Context, query Query) (Result, error) {
	results, err := c.QueryEach(ctx, []Query{query}, serviceReply)
	if err != nil {
		return Result{}, err
	}
	return results[0], results[0].Err
}

// QueryService calls a gRPC method of the application, such as "/vstream.v1.Query/Heads",
// at a height or at the newest for 0.
func (c *Client) QueryService(ctx context.Context, path string, height int64, req, res proto.Message) error {
	data, err := proto.Marshal(req)
	if err != nil {
		return err
	}
	if height == 0 {
		data = append(data, nonce()...)
	}
	result, err := c.Query(ctx, Query{Path: path, Data: data, Height: height})
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(result.Value, res); err != nil {
		return fmt.Errorf("the reply to %s is malformed: %w", path, err)
	}
	return nil
}

// nonce returns a protobuf field that every service ignores, and that no cache has seen.
func nonce() []byte {
	return binary.LittleEndian.AppendUint64(protowire.AppendTag(nil, 2047, protowire.Fixed64Type), rand.Uint64())
}

// Status returns the chain that a node says it is on, and whether it is still catching up.
func (c *Client) Status(ctx context.Context) (chainID string, catchingUp bool, err error) {
	status, err := Call[struct {
		NodeInfo struct {
			Network string `json:"network"`
		} `json:"node_info"`
		SyncInfo struct {
			CatchingUp bool `json:"catching_up"`
		} `json:"sync_info"`
	}](ctx, c, "status", struct{}{}, SmallReply)
	if err != nil {
		return "", false, err
	}
	return status.NodeInfo.Network, status.SyncInfo.CatchingUp, nil
}

// Height returns the last height that a node's application committed. The node has its
// header, its results and its state, which is not so of the height in its status.
func (c *Client) Height(ctx context.Context) (int64, error) {
	info, err := Call[struct {
		Response struct {
			Height int64 `json:"last_block_height,string"`
		} `json:"response"`
	}](ctx, c, "abci_info", struct{}{}, SmallReply)
	if err != nil {
		return 0, err
	}
	reported := info.Response.Height
	if !c.heights.doubt(reported) {
		return reported, nil
	}
	// Some providers cache abci_info. The answer to any query names the newest height too.
	probe, err := c.Query(ctx, Query{Path: "/app/version", Data: nonce()})
	if err == nil && probe.Height > reported {
		c.heights.foundStale(reported)
		return probe.Height, nil
	}
	return reported, nil
}

// heightCheck decides when a height from abci_info is worth a second request.
type heightCheck struct {
	mu        sync.Mutex
	reported  int64
	checkedAt time.Time
	stale     int64 // a reported height that was behind the application's
}

func (h *heightCheck) doubt(reported int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	first, moved := h.checkedAt.IsZero(), reported != h.reported
	due := first || !moved && time.Since(h.checkedAt) > doubtAfter
	if due || moved {
		h.reported, h.checkedAt = reported, time.Now()
	}
	return due || reported == h.stale
}

func (h *heightCheck) foundStale(reported int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stale = reported
}

package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cosmos/gogoproto/proto"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The limits on replies leave room for base64. A proof holds the cell once more,
// and a proof of absence holds two neighbours.
const (
	cellReply  = types.MaxStoredCellBytes*4/3 + transport.SmallReply
	proofReply = 2 * cellReply
)

// Node is an unmodified CometBFT node.
type Node struct {
	remote
	resultsRest atomic.Int64 // in Unix nanoseconds, until when block results are a last resort
	// announced has the last blocks' events by height, which spares the node encoding them again.
	announced *lru.Cache[int64, []cellEvent]
}

func newNode(c *transport.Client) *Node {
	announced, _ := lru.New[int64, []cellEvent](keptAnnouncements) // fails only on a size below 1
	return &Node{remote: remote{Client: c}, announced: announced}
}

// ChainID implements [Source].
func (n *Node) ChainID(ctx context.Context) (string, error) {
	chainID, _, err := n.Status(ctx)
	return chainID, err
}

// Height implements [Source].
func (n *Node) Height(ctx context.Context) (int64, error) {
	height, err := n.Client.Height(ctx)
	if err == nil {
		n.claimed.Store(height)
	}
	return height, err
}

// query calls a method of the module's Query service at a height, or at the newest for 0.
func (n *Node) query(ctx context.Context, method string, height int64, req, res proto.Message) error {
	ask := func() error { return n.QueryService(ctx, "/vstream.v1.Query/"+method, height, req, res) }
	if height == 0 {
		return ask()
	}
	return n.insist(height, ask)
}

// declined reports whether the application turned a module query down, though its store
// may still be read: as over its gas limit, or from a restart until the next block.
func declined(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	return ok && (e.Answer.From == transport.Application || e.Meaning == transport.Refused || e.Meaning == transport.TooLarge)
}

func storeQuery(id string, height int64, prove bool) transport.Query {
	return transport.Query{Path: "/store/" + types.StoreKey + "/key", Data: types.StreamKey(id), Height: height, Prove: prove}
}

// queryStore makes queries at positive heights. The only refusal that it leaves in a
// result is that the height is absent, and if told to insist it first asks for those again.
func (n *Node) queryStore(ctx context.Context, queries []transport.Query, limit int64, insist bool) ([]transport.Result, error) {
	results, pending := make([]transport.Result, len(queries)), make([]int, len(queries))
	for i := range pending {
		pending[i] = i
	}
	for denials := 0; denials == 0 || len(pending) > 0 && insist && n.again(denials); denials++ {
		asked := make([]transport.Query, len(pending))
		for i, at := range pending {
			asked[i] = queries[at]
		}
		answers, err := n.QueryEach(ctx, asked, limit)
		if err != nil {
			return nil, err
		}
		var denied []int
		for i, answer := range answers {
			switch results[pending[i]] = answer; {
			case answer.Err == nil && len(answer.Value) == 0 && answer.Proof == nil && answer.Height != asked[i].Height:
				return nil, errors.New("its answer to a query is empty")
			case answer.Err == nil:
				n.balanced.CompareAndSwap(false, denials > 0)
			case !absent(answer.Err):
				return nil, noState(asked[i].Height, answer.Err)
			case n.passed(asked[i].Height):
				denied = append(denied, pending[i])
			}
		}
		pending = denied
	}
	return results, nil
}

func noState(height int64, answer error) error {
	return fmt.Errorf("no state of the vstream module at height %d: %w", height, answer)
}

// read takes streams from the store at a positive height. One that does not exist has no value.
func (n *Node) read(ctx context.Context, height int64, ids []string, prove bool) ([]Proof, error) {
	queries, limit := make([]transport.Query, len(ids)), int64(cellReply)
	for i, id := range ids {
		queries[i] = storeQuery(id, height, prove)
	}
	if prove {
		limit = proofReply
	}
	results, err := n.queryStore(ctx, queries, limit, true)
	proofs := make([]Proof, len(results))
	for i, result := range results {
		if proofs[i] = (Proof{result.Value, result.Proof}); result.Err != nil {
			return nil, n.lacks(height, noState(height, result.Err))
		}
	}
	return proofs, err
}

// Prove implements [Source].
func (n *Node) Prove(ctx context.Context, height int64, ids []string) ([]Proof, error) {
	return n.proveTogether(ctx, height, ids, transport.MaxBatch, n.ProveKeys)
}

// ProveKeys implements [Source].
func (n *Node) ProveKeys(ctx context.Context, height int64, keys []string) ([]Proof, error) {
	return n.read(ctx, height, keys, true)
}

// Heads implements [Source].
func (n *Node) Heads(ctx context.Context, ids []string) (Report, error) {
	report, _, err := n.heads.join(ctx, true, ids, types.MaxQueryHeads, func(ctx context.Context, ids []string) (Report, error) {
		return n.HeadsAt(ctx, 0, ids)
	})
	if err == nil {
		n.claimed.Store(report.Height)
	}
	return report, err
}

// HeadsAt is Heads at a height, or at the newest for 0.
func (n *Node) HeadsAt(ctx context.Context, height int64, ids []string) (report Report, err error) {
	report = Report{Height: height, Changes: make(Changes, len(ids))}
	for len(ids) > 0 {
		chunk := ids[:min(len(ids), types.MaxQueryHeads)]
		var res types.QueryHeadsResponse
		if err := n.query(ctx, "Heads", report.Height, &types.QueryHeadsRequest{Ids: chunk}, &res); declined(err) {
			break
		} else if err != nil {
			return Report{}, err
		}
		report.Height, ids = res.Height, ids[len(chunk):]
		for _, head := range res.Streams {
			report.Changes[head.ID] = Change{Height: head.Height, Sequence: head.Sequence}
		}
	}
	if report.Height == 0 {
		if report.Height, err = n.Height(ctx); err != nil || report.Height < 1 {
			return Report{}, err
		}
	}
	stored, err := n.read(ctx, report.Height, ids, false)
	for i, cell := range stored {
		if head, err := types.DecodeHead(ids[i], cell.Value); err == nil && head.Sequence > 0 {
			report.Changes[head.ID] = Change{Height: head.Height, Sequence: head.Sequence}
		}
	}
	return report, err
}

// Streams returns a page of the heads under a prefix, at a height or at the newest for 0.
// The page is shorter than its limit if the node allows a query too little gas.
func (n *Node) Streams(ctx context.Context, height int64, prefix string, page []byte, limit uint64) (*types.QueryStreamsResponse, error) {
	for limit = cmp.Or(limit, query.DefaultLimit); ; limit /= 4 {
		res := new(types.QueryStreamsResponse)
		err := n.query(ctx, "Streams", height, &types.QueryStreamsRequest{Prefix: prefix, Pagination: &query.PageRequest{Key: page, Limit: limit}}, res)
		if !tooLarge(err) || limit < 4 {
			return res, err
		}
	}
}

// Listing implements [Source].
func (n *Node) Listing(ctx context.Context, height int64, prefix, from string) ([]types.StreamHead, string, error) {
	res, err := n.Streams(ctx, height, prefix, []byte(from), types.MaxQueryHeads)
	if declined(err) {
		return nil, "", ErrNoListing
	}
	return res.Streams, string(res.Pagination.GetNextKey()), err
}

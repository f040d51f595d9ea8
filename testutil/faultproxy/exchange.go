package faultproxy

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	abci "github.com/cometbft/cometbft/abci/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
)

const (
	methodQuery      = "abci_query"
	methodInfo       = "abci_info"
	methodStatus     = "status"
	methodBlock      = "block"
	methodCommit     = "commit"
	methodValidators = "validators"
	methodResults    = "block_results"

	pathStore   = "/store/vstream/key"
	pathCells   = "/vstream.v1.Query/Cells"
	pathHeads   = "/vstream.v1.Query/Heads"
	pathStreams = "/vstream.v1.Query/Streams"
)

// call is a JSON-RPC request.
type call struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`

	named  map[string]json.RawMessage // Params by name
	height int64                      // 0 is the newest
	query  abci.RequestQuery          // if the method is abci_query
}

// answer is a JSON-RPC response.
type answer struct {
	JSONRPC string             `json:"jsonrpc"`
	ID      json.RawMessage    `json:"id,omitempty"`
	Result  json.RawMessage    `json:"result,omitempty"`
	Error   *rpctypes.RPCError `json:"error,omitempty"`
}

// parseOneOrMany returns nothing for what is not JSON-RPC, which the node then refuses.
func parseOneOrMany[T any](body []byte) (items []T, batch bool) {
	if batch = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); !batch {
		body = bytes.Join([][]byte{[]byte("["), body, []byte("]")}, nil)
	}
	if json.Unmarshal(body, &items) != nil {
		return nil, false
	}
	return items, batch
}

func parseCalls(body []byte) (calls []*call, batch bool) {
	parsed, batch := parseOneOrMany[call](body)
	for i := range parsed {
		parsed[i].readParams()
		calls = append(calls, &parsed[i])
	}
	return calls, batch
}

// readParams leaves out what is malformed: refusing it is the node's job.
func (c *call) readParams() {
	c.named = map[string]json.RawMessage{}
	var positional []json.RawMessage
	if json.Unmarshal(c.Params, &positional) != nil {
		_ = json.Unmarshal(c.Params, &c.named)
	}
	names := map[string][]string{
		methodQuery:      {"path", "data", "height", "prove"},
		methodBroadcast:  {"tx"},
		methodBlock:      {"height"},
		methodCommit:     {"height"},
		methodResults:    {"height"},
		methodValidators: {"height", "page", "per_page"},
	}[c.Method]
	for i := range min(len(names), len(positional)) {
		c.named[names[i]] = positional[i]
	}
	text := func(name string) string { return strings.Trim(string(c.named[name]), `"`) }
	c.height, _ = strconv.ParseInt(text("height"), 10, 64)
	if c.Method == methodQuery {
		c.query = abci.RequestQuery{Height: c.height, Prove: text("prove") == "true"}
		c.query.Data, _ = hex.DecodeString(text("data"))
		_ = json.Unmarshal(c.named["path"], &c.query.Path)
	}
}

// exchange is a call and the answer that it will get.
type exchange struct {
	proxy    *Proxy
	upstream string
	call     *call
	answer   answer
	toServer bool // the upstream is a stream server
}

// editor applies one fault to an exchange, or leaves it as it is.
type editor struct {
	name Name
	edit func(*exchange, *activeFault) error
}

// editors lists the faults that change answers, in the order in which they apply.
func editors() []editor {
	return append(append([]editor{
		{Lag, lag},
		{PruneState, pruneState},
		{PruneBlocks, pruneBlocks},
	}, queryLies()...),
		editor{FewSignatures, fewSignatures},
		editor{ChangeHeader, changeHeader},
		editor{ForgeHeader, forgeHeader},
		editor{TwoWayHeader, twoWayHeader},
		editor{HideChange, hideChange},
		editor{HideStream, hideStream},
		editor{HideEvents, hideEvents},
		editor{FarHeight, farHeight},
		editor{CacheInfo, cacheInfo},
		editor{LateResults, lateResults},
		editor{DiscardResults, discardResults},
		editor{QueryGasLimit, queryGasLimit},
		editor{RateError, rateError},
		editor{BlockMethod, blockMethod},
		editor{UnknownError, unknownError},
	)
}

// edit applies every fault that is on. One fires only if it changes the answer.
func (x *exchange) edit() error {
	for _, e := range editors() {
		f := x.proxy.active(e.name, x.call)
		if f == nil {
			continue
		}
		before := x.answer
		if err := e.edit(x, f); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		if changed := before.Error != x.answer.Error || !bytes.Equal(before.Result, x.answer.Result); changed && !x.proxy.fire(f) {
			x.answer = before
		}
	}
	return nil
}

// editResult lets change alter the answer's result, if the call is to method and succeeded.
func editResult[T any](x *exchange, method string, change func(*T) error) error {
	if x.call.Method != method || x.answer.Error != nil {
		return nil
	}
	result := new(T)
	if err := cmtjson.Unmarshal(x.answer.Result, result); err != nil {
		return err
	}
	before, err := cmtjson.Marshal(result)
	if err != nil {
		return err
	}
	if err := change(result); err != nil {
		return err
	}
	after, err := cmtjson.Marshal(result)
	if err == nil && !bytes.Equal(before, after) {
		x.answer.Result = after
	}
	return err
}

// editQuery does so for a query's response.
func (x *exchange) editQuery(change func(*abci.ResponseQuery) error) error {
	return editResult(x, methodQuery, func(r *coretypes.ResultABCIQuery) error { return change(&r.Response) })
}

// replaceQuery answers a query with what produce returns.
func (x *exchange) replaceQuery(produce func() (*abci.ResponseQuery, error)) error {
	return x.editQuery(func(res *abci.ResponseQuery) error {
		other, err := produce()
		if err == nil {
			*res = *other
		}
		return err
	})
}

func (x *exchange) fail(format string, args ...any) {
	x.answer.Result, x.answer.Error = nil, rpctypes.RPCInternalError(nil, fmt.Errorf(format, args...)).Error
}

// ask puts a call of the proxy's own to the node.
func (x *exchange) ask(method string, params any) (answer, error) {
	if x.toServer {
		return archiveEditor{x.proxy, x.upstream}.ask(method, params)
	}
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 0, "method": method, "params": params})
	if err != nil {
		return answer{}, err
	}
	res, err := x.proxy.send(http.MethodPost, x.upstream, body)
	if err != nil {
		return answer{}, err
	}
	var a answer
	err = json.Unmarshal(res.body, &a)
	a.ID = x.answer.ID
	return a, err
}

// askAt repeats the call for another height.
func (x *exchange) askAt(height int64) (answer, error) {
	params := map[string]json.RawMessage{}
	maps.Copy(params, x.call.named)
	params["height"] = fmt.Appendf(nil, `"%d"`, height)
	return x.ask(x.call.Method, params)
}

func fetch[T any](x *exchange, method string, params map[string]any) (*T, error) {
	a, err := x.ask(method, params)
	if err != nil {
		return nil, err
	}
	if a.Error != nil {
		return nil, a.Error
	}
	result := new(T)
	return result, cmtjson.Unmarshal(a.Result, result)
}

func atHeight(height int64) map[string]any {
	return map[string]any{"height": strconv.FormatInt(height, 10)}
}

func (x *exchange) askQuery(req abci.RequestQuery) (*abci.ResponseQuery, error) {
	params := atHeight(req.Height)
	params["path"], params["data"], params["prove"] = req.Path, hex.EncodeToString(req.Data), req.Prove
	result, err := fetch[coretypes.ResultABCIQuery](x, methodQuery, params)
	if err != nil {
		return nil, err
	}
	return &result.Response, nil
}

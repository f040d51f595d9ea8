package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/cenkalti/backoff/v4"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	jsonrpc "github.com/cometbft/cometbft/rpc/jsonrpc/client"
	"github.com/cosmos/gogoproto/proto"

	errorsmod "cosmossdk.io/errors"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// node puts questions to one node. Errors that no retry can cure are [backoff.Permanent].
type node struct {
	name string // the URL without credentials
	http *http.Client
	rpc  *rpchttp.HTTP
}

func newNode(address string, timeout time.Duration) (*node, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the node's address is not a URL such as http://localhost:26657")
	}
	n := &node{name: parsed.Redacted()}
	if n.http, err = jsonrpc.DefaultHTTPClient(address); err == nil {
		n.http.Timeout = timeout
		n.rpc, err = rpchttp.NewWithClient(address, "/websocket", n.http)
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", n.name, err)
	}
	return n, nil
}

// refusal is an error code from the chain. It matches the registered error of that code.
type refusal struct {
	codespace string
	code      uint32
	log       string
}

func (r *refusal) Unwrap() error { return errorsmod.ABCIError(r.codespace, r.code, "") }

// Error leaves out the stack trace that follows a panic's first line.
func (r *refusal) Error() string {
	cause, _, _ := strings.Cut(r.log, "\n")
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, cause)
}

func (n *node) chainID(ctx context.Context) (string, error) {
	status, err := n.rpc.Status(ctx)
	if err != nil {
		return "", err
	}
	if status.SyncInfo.CatchingUp {
		return "", errors.New("it is still catching up with its chain")
	}
	return status.NodeInfo.Network, nil
}

// height is the application's, since the block store's may have no state or results yet.
func (n *node) height(ctx context.Context) (int64, error) {
	info, err := n.rpc.ABCIInfo(ctx)
	if err != nil {
		return 0, err
	}
	return info.Response.LastBlockHeight, nil
}

func (n *node) ask(ctx context.Context, path string, height int64, data []byte) ([]byte, error) {
	result, err := n.rpc.ABCIQueryWithOptions(ctx, path, data, rpcclient.ABCIQueryOptions{Height: height})
	if err != nil {
		return nil, err
	}
	if r := result.Response; !r.IsOK() {
		return nil, &refusal{r.Codespace, r.Code, r.Log}
	}
	return result.Response.Value, nil
}

func (n *node) query(ctx context.Context, path string, height int64, request, response proto.Message) error {
	data, err := proto.Marshal(request)
	if err != nil {
		return backoff.Permanent(err)
	}
	data, err = n.ask(ctx, path, height, data)
	if errors.Is(err, sdkerrors.ErrUnknownRequest) && strings.Contains(err.Error(), "unknown query path") {
		return backoff.Permanent(fmt.Errorf("the chain at %s has no service %s: it lacks the module", n.name, path))
	}
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, response)
}

func (n *node) addressPrefix(ctx context.Context) (string, error) {
	var res authtypes.Bech32PrefixResponse
	err := n.query(ctx, "/cosmos.auth.v1beta1.Query/Bech32Prefix", 0, &authtypes.Bech32PrefixRequest{}, &res)
	return res.Bech32Prefix, err
}

func (n *node) account(ctx context.Context, address string, height int64) (*authtypes.BaseAccount, error) {
	var res authtypes.QueryAccountInfoResponse
	err := n.query(ctx, "/cosmos.auth.v1beta1.Query/AccountInfo", height, &authtypes.QueryAccountInfoRequest{Address: address}, &res)
	if errors.Is(err, sdkerrors.ErrKeyNotFound) || err == nil && res.Info == nil {
		return nil, backoff.Permanent(fmt.Errorf("the chain has no account %s; send it some tokens first", address))
	}
	return res.Info, err
}

func (n *node) params(ctx context.Context) (types.Params, error) {
	var res types.QueryParamsResponse
	err := n.query(ctx, "/vstream.v1.Query/Params", 0, &types.QueryParamsRequest{}, &res)
	return res.Params, err
}

// head is the zero value for a stream that does not exist.
func (n *node) head(ctx context.Context, id string, height int64) (types.StreamHead, error) {
	var res types.QueryHeadsResponse
	if err := n.query(ctx, "/vstream.v1.Query/Heads", height, &types.QueryHeadsRequest{Ids: []string{id}}, &res); err != nil || len(res.Streams) == 0 {
		return types.StreamHead{}, err
	}
	return res.Streams[0], nil
}

// cell is nil for a stream that does not exist.
func (n *node) cell(ctx context.Context, id string, height int64) (*types.StreamCell, error) {
	var res types.QueryCellsResponse
	if err := n.query(ctx, "/vstream.v1.Query/Cells", height, &types.QueryCellsRequest{Ids: []string{id}}, &res); err != nil || len(res.Streams) == 0 {
		return nil, err
	}
	return res.Streams[0].Cell, nil
}

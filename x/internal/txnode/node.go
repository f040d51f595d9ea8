// Package txnode is what the publisher and the relayer share to send transactions:
// the questions that they put to a node, and the encoding of a signed transaction.
package txnode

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
)

// Node puts questions to one node. Errors that no retry can cure are [backoff.Permanent].
type Node struct {
	Name string // the URL without credentials
	http *http.Client
	RPC  *rpchttp.HTTP
}

// New returns a node whose requests each take at most timeout. It sends none yet.
func New(address string, timeout time.Duration) (*Node, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the node's address is not a URL such as http://localhost:26657")
	}
	n := &Node{Name: parsed.Redacted()}
	if n.http, err = jsonrpc.DefaultHTTPClient(address); err == nil {
		n.http.Timeout = timeout
		n.RPC, err = rpchttp.NewWithClient(address, "/websocket", n.http)
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", n.Name, err)
	}
	return n, nil
}

// Close releases the idle connections.
func (n *Node) Close() { n.http.CloseIdleConnections() }

// Refusal is an error code from the chain. It matches the registered error of that code.
type Refusal struct {
	Codespace string
	Code      uint32
	Log       string
}

func (r *Refusal) Unwrap() error { return errorsmod.ABCIError(r.Codespace, r.Code, "") }

// Error leaves out the stack trace that follows a panic's first line.
func (r *Refusal) Error() string {
	cause, _, _ := strings.Cut(r.Log, "\n")
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, cause)
}

// ChainID returns the chain of a node that has caught up with it.
func (n *Node) ChainID(ctx context.Context) (string, error) {
	status, err := n.RPC.Status(ctx)
	if err != nil {
		return "", err
	}
	if status.SyncInfo.CatchingUp {
		return "", errors.New("it is still catching up with its chain")
	}
	return status.NodeInfo.Network, nil
}

// Height is the application's, since the block store's may have no state or results yet.
func (n *Node) Height(ctx context.Context) (int64, error) {
	info, err := n.RPC.ABCIInfo(ctx)
	if err != nil {
		return 0, err
	}
	return info.Response.LastBlockHeight, nil
}

func (n *Node) ask(ctx context.Context, path string, height int64, data []byte) ([]byte, error) {
	result, err := n.RPC.ABCIQueryWithOptions(ctx, path, data, rpcclient.ABCIQueryOptions{Height: height})
	if err != nil {
		return nil, err
	}
	if r := result.Response; !r.IsOK() {
		return nil, &Refusal{r.Codespace, r.Code, r.Log}
	}
	return result.Response.Value, nil
}

// Query calls a gRPC method at a height, or at the newest for 0.
func (n *Node) Query(ctx context.Context, path string, height int64, request, response proto.Message) error {
	data, err := proto.Marshal(request)
	if err != nil {
		return backoff.Permanent(err)
	}
	data, err = n.ask(ctx, path, height, data)
	if errors.Is(err, sdkerrors.ErrUnknownRequest) && strings.Contains(err.Error(), "unknown query path") {
		return backoff.Permanent(fmt.Errorf("the chain at %s has no service %s: it lacks the module", n.Name, path))
	}
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, response)
}

// AddressPrefix returns the bech32 prefix of the chain's accounts.
func (n *Node) AddressPrefix(ctx context.Context) (string, error) {
	var res authtypes.Bech32PrefixResponse
	err := n.Query(ctx, "/cosmos.auth.v1beta1.Query/Bech32Prefix", 0, &authtypes.Bech32PrefixRequest{}, &res)
	return res.Bech32Prefix, err
}

// Account returns an account's number and sequence at a height.
func (n *Node) Account(ctx context.Context, address string, height int64) (*authtypes.BaseAccount, error) {
	var res authtypes.QueryAccountInfoResponse
	err := n.Query(ctx, "/cosmos.auth.v1beta1.Query/AccountInfo", height, &authtypes.QueryAccountInfoRequest{Address: address}, &res)
	if errors.Is(err, sdkerrors.ErrKeyNotFound) || err == nil && res.Info == nil {
		return nil, backoff.Permanent(fmt.Errorf("the chain has no account %s; send it some tokens first", address))
	}
	return res.Info, err
}

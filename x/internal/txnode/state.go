package txnode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cosmos/gogoproto/proto"

	errorsmod "cosmossdk.io/errors"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

// Refusal is an error code from the chain. It matches the registered error of that code.
type Refusal struct {
	Codespace string `json:"codespace"`
	Code      uint32 `json:"code"`
	Log       string `json:"log"`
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

// refusal returns a [*Refusal] in place of the application's error code, and else err.
func (n node) refusal(err error) error {
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Answer.From == transport.Application && e.Answer.Code != 0 {
		return &Refusal{e.Answer.Codespace, uint32(e.Answer.Code), n.Scrub(e.Answer.Text)}
	}
	return err
}

// Query calls a gRPC method at a height, or at the newest for 0.
func (c *Chain) Query(ctx context.Context, path string, height int64, request, response proto.Message) error {
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		err := n.QueryService(ctx, path, height, request, response)
		if transport.MeaningOf(err) == transport.Absent {
			return err
		}
		return n.refusal(err)
	})
	if errors.Is(err, sdkerrors.ErrUnknownRequest) && strings.Contains(err.Error(), "unknown query path") {
		return pool.Fatal(fmt.Errorf("the chain has no service %s: it lacks the module", path))
	}
	return err
}

// Stored returns what a store has under a key at a positive height, which is empty for nothing.
// Unlike a service, it is not subject to a node's query-gas-limit.
func (c *Chain) Stored(ctx context.Context, store string, key []byte, height int64) (value []byte, _ error) {
	err := c.ask(ctx, func(ctx context.Context, n node) error {
		result, err := n.Query(ctx, transport.Query{Path: "/store/" + store + "/key", Data: key, Height: height})
		if value = result.Value; err == nil && result.Height != height {
			return fmt.Errorf("it answered for height %d, not %d", result.Height, height)
		}
		return err
	})
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Meaning == transport.Refused && e.Answer.From == transport.Application {
		return nil, pool.Fatal(fmt.Errorf("the chain has no store %s: it lacks the module", store))
	}
	return value, err
}

// AddressPrefix returns the bech32 prefix of the chain's accounts.
func (c *Chain) AddressPrefix(ctx context.Context) (string, error) {
	var res authtypes.Bech32PrefixResponse
	err := c.Query(ctx, "/cosmos.auth.v1beta1.Query/Bech32Prefix", 0, &authtypes.Bech32PrefixRequest{}, &res)
	return res.Bech32Prefix, err
}

// Account returns an account's number and sequence at a height.
func (c *Chain) Account(ctx context.Context, address string, height int64) (*authtypes.BaseAccount, error) {
	var res authtypes.QueryAccountInfoResponse
	err := c.Query(ctx, "/cosmos.auth.v1beta1.Query/AccountInfo", height, &authtypes.QueryAccountInfoRequest{Address: address}, &res)
	if errors.Is(err, sdkerrors.ErrKeyNotFound) || err == nil && res.Info == nil {
		return nil, pool.Fatal(fmt.Errorf("the chain has no account %s; send it some tokens first", address))
	}
	return res.Info, err
}

// BlockGas returns the most gas that a block holds at a height. Where a provider will not say,
// it is without limit, and the mempool refuses what is too much.
func (c *Chain) BlockGas(ctx context.Context, height int64) (uint64, error) {
	reply, err := callAt[struct {
		Params struct {
			Block struct {
				MaxGas int64 `json:"max_gas,string"`
			} `json:"block"`
		} `json:"consensus_params"`
	}](ctx, c, "consensus_params", height, transport.SmallReply)
	switch {
	case Withheld(err), err == nil && reply.Params.Block.MaxGas <= 0:
		return math.MaxInt64, nil
	case err != nil:
		return 0, err
	}
	return uint64(reply.Params.Block.MaxGas), nil
}

// CommitTime returns when the last validator signed a block, by that validator's clock.
func (c *Chain) CommitTime(ctx context.Context, height int64) (last time.Time, _ error) {
	reply, err := callAt[struct {
		Signed struct {
			Commit struct {
				Signatures []struct{ Timestamp time.Time }
			}
		} `json:"signed_header"`
	}](ctx, c, "commit", height, commitReply)
	if err != nil {
		return last, err
	}
	for _, signature := range reply.Signed.Commit.Signatures {
		if signature.Timestamp.After(last) {
			last = signature.Timestamp
		}
	}
	return last, nil
}

// Withheld reports whether an error says that asking again is of no use, so another way is needed.
func Withheld(err error) bool {
	meaning := transport.MeaningOf(err)
	return meaning == transport.Refused || meaning == transport.TooLarge
}

func atHeight(height int64) any { return map[string]string{"height": strconv.FormatInt(height, 10)} }

// callAt calls a method whose one parameter is a height.
func callAt[T any](ctx context.Context, c *Chain, method string, height, limit int64) (reply *T, _ error) {
	err := c.ask(ctx, func(ctx context.Context, n node) (err error) {
		reply, err = transport.Call[T](ctx, n.Client, method, atHeight(height), limit)
		return err
	})
	return reply, err
}

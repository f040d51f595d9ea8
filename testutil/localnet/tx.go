package localnet

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	abci "github.com/cometbft/cometbft/abci/types"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"

	errorsmod "cosmossdk.io/errors"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/client/tx"
	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	cryptotypes "github.com/cosmos/cosmos-sdk/crypto/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
)

// gasMargin is added to an estimate, for the parts of a transaction that a simulation lacks.
const gasMargin = 30_000

// signer sends one key's transactions in turn, and counts those that are not committed yet.
type signer struct {
	sync.Mutex
	address          sdk.AccAddress
	keys             keyring.Keyring // In memory: the one on disk decrypts at each use.
	number, sequence uint64
	current          bool // Whether number and sequence are believed to be right.
}

func (n *Network) signer(key string) (*signer, error) {
	if known, ok := n.signers.Load(key); ok {
		return known.(*signer), nil
	}
	record, err := n.Keyring.Key(key)
	if err != nil {
		return nil, fmt.Errorf("find key %q, which Config.Keys has to name: %w", key, err)
	}
	s := &signer{keys: keyring.NewInMemory(n.Codec)}
	if s.address, err = record.GetAddress(); err != nil {
		return nil, err
	}
	private, ok := record.GetLocal().PrivKey.GetCachedValue().(cryptotypes.PrivKey)
	if !ok {
		return nil, fmt.Errorf("the keyring lacks the private half of key %q", key)
	}
	if err := s.keys.ImportPrivKeyHex(key, hex.EncodeToString(private.Bytes()), private.Type()); err != nil {
		return nil, err
	}
	known, _ := n.signers.LoadOrStore(key, s)
	return known.(*signer), nil
}

// Address returns a key's bech32 address, which is also its namespace. It panics if the network
// has no such key.
func (n *Network) Address(key string) string {
	s, err := n.signer(key)
	if err != nil {
		panic(err)
	}
	return s.address.String()
}

// ClientContext returns an SDK client context with the network's keyring that talks to the first
// node until it stops. Generated query clients accept it as their connection.
func (n *Network) ClientContext() (client.Context, error) {
	node, err := n.Nodes[0].Client()
	if err != nil {
		return client.Context{}, err
	}
	return n.Network.ClientContext().WithChainID(n.ChainID()).WithKeyring(n.Keyring).
		WithClient(node).WithNodeURI(n.RPC).WithBroadcastMode(flags.BroadcastSync), nil
}

// Commit signs messages with key, estimates their gas, and waits until they are committed. It is
// safe for concurrent use. Messages that fail the estimate are not sent.
func (n *Network) Commit(ctx context.Context, key string, msgs ...sdk.Msg) (*coretypes.ResultTx, error) {
	hash, err := n.Broadcast(ctx, key, 0, msgs...)
	if err != nil {
		return nil, err
	}
	return n.WaitTx(ctx, hash)
}

// Broadcast signs messages with key and returns the hash once the first node's mempool has them.
// A gas limit of 0 is replaced by an estimate. One key may have many transactions under way.
func (n *Network) Broadcast(ctx context.Context, key string, gas uint64, msgs ...sdk.Msg) ([]byte, error) {
	s, err := n.signer(key)
	if err != nil {
		return nil, err
	}
	s.Lock()
	defer s.Unlock()
	return poll(ctx, func() ([]byte, error) {
		hash, err := n.send(ctx, s, key, gas, msgs)
		// The key was used elsewhere, the node restarted, or its mempool is being checked again.
		if err != nil && strings.Contains(err.Error(), sdkerrors.ErrWrongSequence.Error()) {
			s.current = false
			return nil, err
		}
		return hash, backoff.Permanent(err)
	})
}

func (n *Network) send(ctx context.Context, s *signer, key string, gas uint64, msgs []sdk.Msg) ([]byte, error) {
	node, err := n.ClientContext()
	if err != nil {
		return nil, err
	}
	if !s.current {
		if s.number, s.sequence, err = node.AccountRetriever.GetAccountNumberSequence(node, s.address); err != nil {
			return nil, fmt.Errorf("read the account of key %q: %w", key, err)
		}
		s.current = true
	}
	factory := tx.Factory{}.WithTxConfig(n.TxConfig).WithChainID(n.ChainID()).WithKeybase(s.keys).WithFromName(key).
		WithSignMode(signing.SignMode_SIGN_MODE_DIRECT).WithAccountNumber(s.number).WithSequence(s.sequence)
	if gas == 0 {
		if gas, err = estimate(ctx, node, factory, msgs); err != nil {
			return nil, fmt.Errorf("estimate gas: %w", err)
		}
	}
	builder, err := factory.WithGas(gas).BuildUnsignedTx(msgs...)
	if err != nil {
		return nil, err
	}
	if err := tx.Sign(ctx, factory, key, builder, true); err != nil {
		return nil, err
	}
	signed, err := n.TxConfig.TxEncoder()(builder.GetTx())
	if err != nil {
		return nil, err
	}
	checked, err := node.Client.BroadcastTxSync(ctx, signed)
	if err != nil {
		return nil, err
	}
	if checked.Code != abci.CodeTypeOK {
		return nil, errorsmod.ABCIError(checked.Codespace, checked.Code, checked.Log)
	}
	s.sequence++
	return checked.Hash, nil
}

// estimate simulates by the ABCI path, which unlike the gRPC one keeps the code of an error.
func estimate(ctx context.Context, node client.Context, factory tx.Factory, msgs []sdk.Msg) (uint64, error) {
	unsigned, err := factory.WithSimulateAndExecute(true).BuildSimTx(msgs...)
	if err != nil {
		return 0, err
	}
	result, err := node.Client.ABCIQuery(ctx, "/app/simulate", unsigned)
	if err != nil {
		return 0, err
	}
	answer := result.Response
	if !answer.IsOK() {
		return 0, errorsmod.ABCIError(answer.Codespace, answer.Code, answer.Log)
	}
	var simulation sdk.SimulationResponse
	if err := node.Codec.UnmarshalJSON(answer.Value, &simulation); err != nil {
		return 0, err
	}
	return simulation.GasUsed + gasMargin, nil
}

// WaitTx waits until a transaction is committed. If it failed in its block, the result comes with
// an error that errors.Is matches with the module's registered one.
func (n *Network) WaitTx(ctx context.Context, hash []byte) (*coretypes.ResultTx, error) {
	result, err := poll(ctx, func() (*coretypes.ResultTx, error) {
		node, err := n.Nodes[0].Client()
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		return node.Tx(ctx, hash, false)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for transaction %X: %w", hash, err)
	}
	if outcome := result.TxResult; !outcome.IsOK() {
		return result, errorsmod.ABCIError(outcome.Codespace, outcome.Code, outcome.Log)
	}
	return result, nil
}

// poll repeats try until it succeeds, fails for good or has used up [Patience].
func poll[T any](ctx context.Context, try func() (T, error)) (T, error) {
	return backoff.RetryWithData(try, backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(time.Millisecond),
		backoff.WithMaxInterval(20*time.Millisecond),
		backoff.WithMaxElapsedTime(Patience),
	), ctx))
}

// Package publish writes to an account's streams. It packs values into transactions within
// the chain's limits, estimates their gas and waits for each commit. No time-out, lost reply,
// restart or change of node makes it drop or repeat a value.
//
// A [Stream] writes one stream, and a [Writer] any number, with atomic groups.
//
// Every message names the sequence that its first value must get, so of all attempts at the
// same values at most one can succeed. An attempt counts as done only when that very
// transaction is found in a block. Transactions expire, so each outcome becomes known.
//
// The publisher takes its nodes' word for all this. To know without trust, read the
// stream back with package client.
package publish

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	cryptotypes "github.com/cosmos/cosmos-sdk/crypto/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The chain's own refusals match its registered errors, such as
// [types.ErrStreamEnded] and [types.ErrValueTooLarge]. These are the publisher's,
// and a [Stream] that has returned one of the first two returns it from then on.
var (
	// ErrConflict means that the stream is not where this publisher expects it,
	// because something else has published to it.
	ErrConflict = errors.New("conflict with another publisher")
	// ErrUnknownOutcome means that the context ended, or no node showed new blocks, before a
	// transaction was seen to be committed or to expire. [Publisher.Resume] goes on safely.
	ErrUnknownOutcome = errors.New("a transaction was sent, and its outcome is unknown")
	// ErrGroupTooLarge means that an atomic group does not fit into one transaction.
	ErrGroupTooLarge = errors.New("the group does not fit into one transaction")
)

// DefaultTimeout and DefaultGasAdjustment stand in for zero values in a [Config].
const (
	DefaultTimeout       = 2 * time.Minute
	DefaultGasAdjustment = 1.2
)

const defaultRequestTimeout = 15 * time.Second

// Signer signs transactions. A private key of the SDK is one, and [FromKeyring] makes one.
type Signer interface {
	PubKey() cryptotypes.PubKey
	Sign(message []byte) ([]byte, error)
}

// FromKeyring returns the signer for a named key whose private half is in the keyring.
func FromKeyring(keys keyring.Keyring, name string) (Signer, error) {
	record, err := keys.Key(name)
	if err != nil {
		return nil, fmt.Errorf("key %q: %w", name, err)
	}
	if record.GetType() != keyring.TypeLocal {
		return nil, fmt.Errorf("key %q is of type %s, and the publisher needs a local one, which signs unattended", name, record.GetType())
	}
	key, err := record.GetPubKey()
	if err != nil {
		return nil, fmt.Errorf("key %q: %w", name, err)
	}
	return keyringSigner{keys, name, key}, nil
}

type keyringSigner struct {
	keys keyring.Keyring
	name string
	key  cryptotypes.PubKey
}

func (s keyringSigner) PubKey() cryptotypes.PubKey { return s.key }

func (s keyringSigner) Sign(message []byte) ([]byte, error) {
	signature, _, err := s.keys.Sign(s.name, message, signing.SignMode_SIGN_MODE_DIRECT)
	return signature, err
}

// Config describes a publisher. It needs a node and a signer.
type Config struct {
	// Node is the URL of a node's CometBFT RPC. It may hold a provider's key, and errors
	// show only its scheme, host and port. The proxy variables apply.
	Node string
	// Nodes are further nodes of the chain, or all of them. The publisher passes over those that
	// are down, are behind or lose transactions.
	Nodes []string
	// Headers has the header fields to send, such as a provider's key, under the address
	// as it stands in Node or Nodes.
	Headers map[string]http.Header
	// RootCAs, if set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// Signer holds the key of the account that signs and pays.
	Signer Signer
	// Owner is the address whose streams are written, by default the signer's. Any
	// other must have granted the signer a [types.PublishAuthorization].
	Owner string
	// ChainID, if set, must be the node's.
	ChainID string

	// GasPrices give each transaction's fee. Fees instead fixes it. With neither, no
	// fee is paid: the publisher never lets a node name the price.
	GasPrices sdk.DecCoins
	Fees      sdk.Coins
	// FeeGranter is the address of an account that has granted the fees.
	FeeGranter string
	// GasAdjustment multiplies the simulated gas.
	GasAdjustment float64
	// Memo starts each transaction's memo. A random word of 16 characters follows,
	// so that two publishers never sign the same bytes.
	Memo string

	// Timeout bounds the work on one transaction, all retries included. One that was sent is
	// then watched until it expires, and a busy provider is waited for until the context ends.
	Timeout time.Duration
	// RequestTimeout bounds a small request to the node, and defaults to 15 seconds.
	RequestTimeout time.Duration
	// OnRetry, if set, is told of each problem that the publisher is waiting out.
	OnRetry func(error)
}

func (c Config) validate() error {
	switch {
	case c.Node == "" && len(c.Nodes) == 0 || c.Signer == nil:
		return errors.New("a publisher needs a node and a signer")
	case !c.GasPrices.IsZero() && !c.Fees.IsZero():
		return errors.New("give gas prices or fees, not both")
	case !(c.GasAdjustment >= 1 && c.GasAdjustment <= 100):
		return fmt.Errorf("the gas adjustment is %v, and must be 1 to 100", c.GasAdjustment)
	case c.Timeout < 0 || c.RequestTimeout < 0:
		return errors.New("a timeout must not be negative")
	}
	return nil
}

// Publisher writes the streams of one account. It is safe for concurrent use, and
// the account may send other transactions meanwhile.
type Publisher struct {
	config  Config
	node    *node
	address string // the owner's
	signer  string
}

// Dial asks the node for the chain's ID and address prefix, and returns a publisher.
func Dial(ctx context.Context, config Config) (*Publisher, error) {
	config.GasAdjustment = cmp.Or(config.GasAdjustment, DefaultGasAdjustment)
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.RequestTimeout = cmp.Or(config.RequestTimeout, defaultRequestTimeout)
	if err := config.validate(); err != nil {
		return nil, err
	}
	shared, err := txnode.Open(txnode.Options{
		Options: transport.Options{Headers: config.Headers, RootCAs: config.RootCAs, Timeout: config.RequestTimeout},
		ChainID: config.ChainID, OnRetry: config.OnRetry,
	}, txnode.Addresses(config.Node, config.Nodes)...)
	if err != nil {
		return nil, err
	}
	p := &Publisher{config: config, node: &node{shared}}
	if err := p.introduce(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Publisher) introduce(ctx context.Context) error {
	var prefix string
	err := p.retry(ctx, func(ctx context.Context) (err error) {
		if p.config.ChainID, err = p.node.Reach(ctx); err != nil {
			return pool.Fatal(fmt.Errorf("no usable node: %w", err))
		}
		prefix, err = p.node.AddressPrefix(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if granter := p.config.FeeGranter; granter != "" {
		if _, err := sdk.GetFromBech32(granter, prefix); err != nil {
			return fmt.Errorf("the fee granter %q is not an address of this chain: %w", granter, err)
		}
	}
	if p.signer, err = bech32.ConvertAndEncode(prefix, p.config.Signer.PubKey().Address()); err != nil {
		return err
	}
	owner, err := sdk.GetFromBech32(cmp.Or(p.config.Owner, p.signer), prefix)
	if err != nil {
		return fmt.Errorf("the owner %q is not an address of this chain: %w", p.config.Owner, err)
	}
	p.address, err = bech32.ConvertAndEncode(prefix, owner)
	return err
}

// Address returns the owner's address on this chain, which is its streams' namespace.
func (p *Publisher) Address() string { return p.address }

// Params returns the chain's limits.
func (p *Publisher) Params(ctx context.Context) (params types.Params, err error) {
	err = p.retry(ctx, func(ctx context.Context) (err error) {
		params, err = p.node.params(ctx)
		return err
	})
	return params, err
}

// Close releases the idle connections to the nodes.
func (p *Publisher) Close() { p.node.Close() }

// retry repeats try, which sends no transaction, until it succeeds, fails for good or runs out of time.
func (p *Publisher) retry(ctx context.Context, try func(context.Context) error) error {
	return p.node.Persist(ctx, p.config.Timeout, nil, try)
}

// Package relayer answers the queries that x/vstreamicq on one chain, the destination,
// puts to the streams of another, the source. It keeps their IBC client up to date.
//
// Neither chain trusts it, and it stores nothing: each round starts from the
// destination's state, so it can be killed at any moment and any number can compete.
package relayer

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	defaultMaxGas         = 50_000_000
	defaultMaxValues      = types.MaxAnswerValues
	defaultPollInterval   = time.Second
	defaultRequestTimeout = 30 * time.Second
)

// Config describes a relayer. It needs a source, a node and a signer.
type Config struct {
	// Source reads the source chain, with verification on. The caller closes it.
	Source *client.Client
	// Node is the URL of a CometBFT RPC of the destination. It may hold a provider's key,
	// and errors and logs show only its scheme, host and port. The proxy variables apply.
	Node string
	// Nodes are further nodes of the destination, or all of them. The relayer passes over those
	// that are down, are behind or lose transactions.
	Nodes []string
	// Headers has the header fields to send, such as a provider's key, under the address
	// as it stands in Node or Nodes.
	Headers map[string]http.Header
	// RootCAs, if set, replaces the system's certificate authorities for those nodes.
	RootCAs *x509.CertPool
	// RequestTimeout bounds a small request to one. The default is 30 seconds.
	RequestTimeout time.Duration
	// Signer holds the key of a funded account on the destination.
	Signer publish.Signer

	// ClientID is the destination's IBC client of the source. By default it is the
	// first active one that the signer created, or else a new one.
	ClientID string
	// UnbondingPeriod is the source's, for a new client. By default it is read from the source.
	// Where [client.Client.UnbondingTime] is not supported, 21 days are assumed, with a warning.
	UnbondingPeriod time.Duration
	// TrustingPeriod is a new client's. The default is two thirds of the unbonding period.
	TrustingPeriod time.Duration

	// GasPrices give each transaction's fee. By default none is paid.
	GasPrices sdk.DecCoins
	// FeeGranter is the address of an account that has granted the fees.
	FeeGranter string
	// MaxGas bounds a transaction, as does the destination's limit for a block.
	// The default is 50 million.
	MaxGas uint64
	// MaxValues bounds the entries that one message delivers. The default is the chain's limit.
	MaxValues int
	// MinFee passes over queries that do not offer this much for their next entry.
	MinFee sdk.Coins
	// PollInterval is how often the destination is asked for new queries. The default is 1s.
	PollInterval time.Duration

	// Logger is [slog.Default] by default.
	Logger *slog.Logger
	// Metrics, if set, gets the relayer's metrics.
	Metrics prometheus.Registerer
}

func (c Config) withDefaults() Config {
	c.MaxGas = cmp.Or(c.MaxGas, defaultMaxGas)
	c.MaxValues = cmp.Or(c.MaxValues, defaultMaxValues)
	c.PollInterval = cmp.Or(c.PollInterval, defaultPollInterval)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, defaultRequestTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) validate() error {
	if c.Source == nil || c.Node == "" && len(c.Nodes) == 0 || c.Signer == nil {
		return errors.New("a relayer needs a source, the destination's node and a signer")
	}
	return c.checkLimits()
}

func (c Config) checkLimits() error {
	switch {
	case c.TrustingPeriod < 0 || c.UnbondingPeriod != 0 && c.TrustingPeriod >= c.UnbondingPeriod:
		return fmt.Errorf("the trusting period is %s, and must be positive and below the unbonding period of %s", c.TrustingPeriod, c.UnbondingPeriod)
	case c.MaxValues < 1 || c.MaxValues > types.MaxAnswerValues:
		return fmt.Errorf("a message delivers 1 to %d values, not %d", types.MaxAnswerValues, c.MaxValues)
	case c.PollInterval < 0 || c.RequestTimeout < 0:
		return errors.New("the poll interval or the request time-out is negative")
	}
	return nil
}

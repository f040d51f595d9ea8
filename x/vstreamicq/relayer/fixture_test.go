package relayer_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// fixture is two real chains. Each test relays with its own key, and so has its own client.
type fixture struct {
	*testing.T
	source, destination *localnet.Network
	key                 string
	server              string // if set, the only way to read the source
}

func (f fixture) until(condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(localnet.Patience); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(f, time.Now().Before(deadline), "the condition never held")
	}
}

func trustRoot(network *localnet.Network) client.TrustRoot {
	return client.TrustRoot{ChainID: network.ChainID(), Height: network.TrustHeight, Hash: network.TrustHash}
}

func (f fixture) reader(network *localnet.Network) *client.Client {
	config := client.Config{
		Nodes: []string{network.RPC}, Trust: trustRoot(network), Timeout: localnet.Patience, Logger: slog.New(slog.NewTextHandler(f.Output(), nil)),
	}
	if network == f.source && f.server != "" {
		config.Nodes, config.Servers = nil, []string{f.server}
	}
	reader, err := client.Dial(f.Context(), config)
	require.NoError(f, err)
	f.Cleanup(reader.Close)
	return reader
}

// relay is a relayer inside the test's process.
type relay struct {
	*relayer.Relayer
	f       fixture
	metrics *prometheus.Registry
}

func (f fixture) config(config relayer.Config) relayer.Config {
	signer, err := publish.FromKeyring(f.destination.Keyring, f.key)
	require.NoError(f, err)
	if config.Nodes == nil {
		config.Node = f.destination.RPC
	}
	config.Source, config.Signer = cmp.Or(config.Source, f.reader(f.source)), cmp.Or(config.Signer, signer)
	config.PollInterval, config.Logger = cmp.Or(config.PollInterval, 50*time.Millisecond), cmp.Or(config.Logger, slog.New(slog.NewTextHandler(f.Output(), nil)))
	return config
}

func (f fixture) dial(config relayer.Config) relay {
	f.Helper()
	metrics := prometheus.NewRegistry()
	config.Metrics = metrics
	r, err := relayer.Dial(f.Context(), f.config(config))
	require.NoError(f, err)
	f.Cleanup(r.Close)
	return relay{r, f, metrics}
}

func (r relay) start() {
	ctx, stop := context.WithCancel(r.f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx); err != nil {
			r.f.Error(err)
		}
	})
	r.f.Cleanup(func() { stop(); running.Wait() })
}

// metric sums a counter or gauge over its labels.
func (r relay) metric(name string) (sum float64) {
	families, err := r.metrics.Gather()
	require.NoError(r.f, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "vstream_relay_"+name {
				sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return sum
}

// commit sends messages with the key that every network has, and decodes the first response.
func (f fixture) commit(network *localnet.Network, response interface{ Unmarshal([]byte) error }, msgs ...sdk.Msg) {
	f.Helper()
	result, err := network.Commit(f.Context(), localnet.Key, msgs...)
	require.NoError(f, err)
	if response != nil {
		var data sdk.TxMsgData
		require.NoError(f, data.Unmarshal(result.TxResult.Data))
		require.NoError(f, response.Unmarshal(data.MsgResponses[0].Value))
	}
}

func (f fixture) publisher() string { return f.source.Address(localnet.Key) }
func (f fixture) owner() string     { return f.destination.Address(localnet.Key) }

func (f fixture) id(name string) string { return f.publisher() + "/" + f.key + "/" + name }

func (f fixture) update(name string, values ...[]byte) *streamtypes.MsgUpdateState {
	return &streamtypes.MsgUpdateState{Owner: f.publisher(), Name: f.key + "/" + name, Values: values}
}

func (f fixture) finish(name string, value []byte) *streamtypes.MsgFinish {
	return &streamtypes.MsgFinish{Owner: f.publisher(), Name: f.key + "/" + name, Value: value}
}

func (f fixture) publish(msgs ...sdk.Msg) { f.Helper(); f.commit(f.source, nil, msgs...) }

func numbered(prefix string, count int) (values [][]byte) {
	for i := range count {
		values = append(values, fmt.Append(nil, prefix, i))
	}
	return values
}

func (f fixture) mirror(clientID, name string) uint64 {
	var res mirror.MsgStartResponse
	f.commit(f.destination, &res, &mirror.MsgStart{Owner: f.owner(), ClientID: clientID, Stream: f.id(name)})
	return res.QueryID
}

func (f fixture) register(request types.Request, budget ...sdk.Coin) uint64 {
	var res types.MsgRegisterResponse
	f.commit(f.destination, &res, &types.MsgRegister{Owner: f.owner(), Request: request, Budget: budget})
	return res.QueryID
}

func (f fixture) node() sdkclient.Context {
	node, err := f.destination.ClientContext()
	require.NoError(f, err)
	return node
}

func (f fixture) show(id uint64) *types.QueryShowResponse {
	res, err := types.NewQueryClient(f.node()).Show(f.Context(), &types.QueryShowRequest{Id: id})
	require.NoError(f, err)
	return res
}

func (f fixture) waitCursor(id, sequence uint64) {
	f.Helper()
	f.until(func() bool { return f.show(id).Query.Cursor.Sequence >= sequence })
}

// sent returns the messages of the committed transactions that match an event query.
func (f fixture) sent(query string) (msgs []sdk.Msg) {
	found, err := f.node().Client.TxSearch(f.Context(), query, false, nil, new(100), "asc")
	require.NoError(f, err)
	for _, result := range found.Txs {
		tx, err := f.destination.TxConfig.TxDecoder()(result.Tx)
		require.NoError(f, err)
		msgs = append(msgs, tx.GetMsgs()...)
	}
	return msgs
}

// transactions counts those of the test's key that have been in a block.
func (f fixture) transactions() uint64 {
	node := f.node()
	_, sequence, err := node.AccountRetriever.GetAccountNumberSequence(node, sdk.MustAccAddressFromBech32(f.destination.Address(f.key)))
	require.NoError(f, err)
	return sequence
}

// requireMirrored reads a stream that has ended and its copy, both with verification.
func (f fixture) requireMirrored(name string, query uint64, entries int) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), localnet.Patience)
	defer cancel()
	read := func(network *localnet.Network, id string) (lines []string) {
		for entry, err := range f.reader(network).Since(ctx, client.Cursor{Stream: id}) {
			require.NoError(f, err)
			lines = append(lines, fmt.Sprintf("%d %s %.20q %x", entry.Sequence, entry.Kind, entry.Value, sha256.Sum256(entry.Value)))
		}
		return lines
	}
	original := read(f.source, f.id(name))
	require.Len(f, original, entries)
	require.Equal(f, original, read(f.destination, mirror.Stream(query)))
}

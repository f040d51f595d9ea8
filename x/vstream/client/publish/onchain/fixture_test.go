package onchain_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const broadcast = "broadcast_tx_sync"

type fault = faultproxy.Fault

// fixture is one test's stream on a shared network, with a proxy of its own.
type fixture struct {
	*testing.T
	network  *localnet.Network
	proxy    *faultproxy.Proxy
	name, id string
}

func run(t *testing.T, network *localnet.Network, name string, test func(fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		name := strings.ReplaceAll(name, " ", "-")
		test(fixture{t, network, faultproxy.Start(t, network.RPC), name, network.Address(localnet.Key) + "/" + name})
	})
}

// dial goes through the proxy unless config names a node.
func (f fixture) dial(config publish.Config) *publish.Publisher {
	f.Helper()
	if config.Signer == nil {
		var err error
		config.Signer, err = publish.FromKeyring(f.network.Keyring, localnet.Key)
		require.NoError(f, err)
	}
	if config.Nodes == nil {
		config.Node = cmp.Or(config.Node, f.proxy.URL())
	}
	publisher, err := publish.Dial(f.Context(), config)
	require.NoError(f, err)
	f.Cleanup(publisher.Close)
	return publisher
}

func (f fixture) open(config publish.Config) *publish.Stream {
	f.Helper()
	stream, err := f.dial(config).Open(f.Context(), f.name)
	require.NoError(f, err)
	return stream
}

func (f fixture) update(stream *publish.Stream, values ...string) (uint64, error) {
	raw := make([][]byte, len(values))
	for i, value := range values {
		raw[i] = []byte(value)
	}
	return stream.UpdateState(f.Context(), raw...)
}

func (f fixture) mustUpdate(stream *publish.Stream, values ...string) {
	f.Helper()
	want := stream.Sequence() + uint64(len(values))
	reached, err := f.update(stream, values...)
	require.NoError(f, err)
	require.Equal(f, want, reached)
}

// start updates in the background.
func (f fixture) start(stream *publish.Stream, values ...string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := f.update(stream, values...)
		done <- err
	}()
	return done
}

func (f fixture) waitFor(condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(localnet.Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(f, time.Now().Before(deadline), "the condition never held")
	}
}

func (f fixture) waitFired(name faultproxy.Name) {
	f.Helper()
	f.waitFor(func() bool { return f.proxy.Fired(name) > 0 })
}

// cells returns a stream's own cells, oldest first, straight from the node's store.
func (f fixture) cells(id string) (cells []*types.StreamCell) {
	f.Helper()
	node, err := f.network.ClientContext()
	require.NoError(f, err)
	for height := int64(0); ; {
		raw, _, err := node.WithHeight(height).QueryStore(types.StreamKey(id), types.StoreKey)
		require.NoError(f, err)
		if raw == nil {
			return nil
		}
		cell, err := types.DecodeCell(raw)
		require.NoError(f, err)
		if cells = slices.Insert(cells, 0, cell); cell.Prior.GetStream() != id {
			return cells
		}
		height = cell.Prior.Height
	}
}

func (f fixture) values(id string) (values []string) {
	f.Helper()
	for _, cell := range f.cells(id) {
		for _, value := range cell.Values {
			values = append(values, string(value))
		}
	}
	return values
}

// requireValues waits a few blocks first, in which a stray transaction would land.
func (f fixture) requireValues(want ...string) {
	f.Helper()
	require.NoError(f, f.network.WaitBlocks(f.Context(), 2))
	got := f.values(f.id)
	require.Truef(f, slices.Equal(want, got), "want %d values, got %d: %.200s", len(want), len(got), fmt.Sprintf("%q", got))
}

func (f fixture) endState() types.EndState {
	cells := f.cells(f.id)
	return cells[len(cells)-1].EndState
}

func numbered(count, width int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%0*d", width, i)
	}
	return values
}

package onchain_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
)

type suiteCase struct {
	Name                 string
	Nodes                [][]fault
	Expect               string
	ValueBytes           int `json:"value_bytes"`
	TimeoutMillis        int `json:"timeout_millis"`
	RequestTimeoutMillis int `json:"request_timeout_millis"`
}

// TestWriteSuite runs the cases that the TypeScript publisher runs too.
func TestWriteSuite(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(needs.ModuleRoot(t), "testutil/faultproxy/testdata/write-suite.json"))
	require.NoError(t, err)
	var suite struct {
		About  []string
		Rounds int
		Cases  []suiteCase
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&suite))

	keys := numbered(len(suite.Cases), 2)
	network := localnet.New(t, localnet.Config{Keys: keys, BlockTime: 100 * time.Millisecond})
	// The cases mostly wait, so more run at once than there are processors.
	var running sync.WaitGroup
	slots := make(chan struct{}, 6)
	for i, c := range suite.Cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.Name, func(t *testing.T) {
				c.run(fixture{T: t, network: network, name: "s", id: network.Address(keys[i]) + "/s"}, keys[i], suite.Rounds)
			})
		})
	}
	running.Wait()
}

func (c suiteCase) run(f fixture, key string, rounds int) {
	signer, err := publish.FromKeyring(f.network.Keyring, key)
	require.NoError(f, err)
	config := publish.Config{
		Signer: signer, OnRetry: func(err error) { f.Log(err) },
		Timeout: time.Duration(c.TimeoutMillis) * time.Millisecond, RequestTimeout: time.Duration(c.RequestTimeoutMillis) * time.Millisecond,
	}
	height, err := f.network.Height(f.Context())
	require.NoError(f, err)
	var proxies []*faultproxy.Proxy
	for _, faults := range c.Nodes {
		proxy := faultproxy.Start(f, f.network.RPC)
		for _, each := range faults {
			if each.Name == faultproxy.Lag {
				each.Height = height
			}
			proxy.Set(each)
		}
		proxies, config.Nodes = append(proxies, proxy), append(config.Nodes, proxy.URL())
	}

	writer, want := f.writer(config, publish.WriterOptions{}), map[string][]string{}
	for round := 1; round <= rounds && err == nil; round++ {
		entry := func(stream string) publish.Entry {
			value := fmt.Sprint(stream, "-", round)
			value += strings.Repeat(".", max(0, c.ValueBytes-len(value)))
			want[stream] = append(want[stream], value)
			return f.entry("/"+stream, value)
		}
		require.NoError(f, writer.Write(f.Context(), entry("a"), entry("b")))
		if err = writer.Write(f.Context(), entry("c")); err == nil {
			err = writer.Flush(f.Context())
		}
	}
	require.Equal(f, err, writer.Close())
	require.Positive(f, proxies[0].Fired(c.Nodes[0][0].Name))
	for _, proxy := range proxies {
		proxy.Clear()
	}
	require.NoError(f, f.network.WaitBlocks(f.Context(), 3))

	if c.Expect == "not-published" {
		require.Error(f, err)
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
		require.NotErrorIs(f, err, publish.ErrConflict)
		f.Log(err)
		clear(want)
	} else {
		require.NoError(f, err)
	}
	for _, stream := range []string{"a", "b", "c"} {
		require.Equal(f, want[stream], f.values(f.id+"/"+stream))
	}
	require.Equal(f, f.heights(f.id+"/a"), f.heights(f.id+"/b"))
}

package faulttest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// faultSuite is the file of cases that the TypeScript reader runs too. It explains itself.
type faultSuite struct {
	About, Streams []string
	Backlog, Live  int
	BlockMillis    int `json:"block_millis"`
	Cases          []faultCase
}

type faultCase struct {
	Name                 string
	Runs                 []string
	Faults               []faultproxy.Fault
	Backlog              int
	PrunedBelow          int64 `json:"pruned_below"`
	MaxRequests          int   `json:"max_requests"`
	RequestTimeoutMillis int   `json:"request_timeout_millis"`
}

func TestProviderFaults(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(needs.ModuleRoot(t), "testutil", "faultproxy", "testdata", "suite.json"))
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var suite faultSuite
	require.NoError(t, decoder.Decode(&suite))

	tests := map[string]func(*testing.T){}
	for _, c := range suite.Cases {
		for _, run := range c.Runs {
			tests[run+"/"+c.Name] = func(t *testing.T) { suite.run(t, c, run) }
		}
	}
	sideBySide(t, tests)
}

func (suite faultSuite) run(t *testing.T, c faultCase, run string) {
	backlog := cmp.Or(c.Backlog, suite.Backlog)
	chain := numberedChain(t, suite.Streams, backlog)
	proxy := faultproxy.Start(t, c.upstreams(t, chain, run == "server")...)
	proxy.Set(c.Faults...)
	config := servertest.OnSim(chain)
	config.RequestTimeout = time.Duration(c.RequestTimeoutMillis) * time.Millisecond
	address, key := c.address(proxy.URL(), &config)

	a := newAudience(t, isNumbered)
	switch run {
	case "node":
		config.Nodes = []string{address}
		a.follow("reader", config, suite.Streams[0])
	case "server":
		config.Servers = []string{address}
		a.follow("reader", config, suite.Streams[0])
		a.subscribe(config, suite.Streams)
	case "ingest":
		config.Nodes = []string{address}
		a.attend(a.startServer(a.honest(config)), suite.Streams)
	default:
		t.Fatalf("there is no run named %q", run)
	}

	a.await(backlog)
	if c.MaxRequests > 0 {
		require.LessOrEqual(t, proxy.Counts().Requests, c.MaxRequests)
	}
	for n := range suite.Live {
		publishNumber(t, chain, suite.Streams, backlog+n+1)
		time.Sleep(time.Duration(suite.BlockMillis) * time.Millisecond)
	}
	chain.Advance(2)
	a.await(backlog + suite.Live)
	require.Positive(t, proxy.Fired(c.Faults[0].Name), "the fault did not fire")

	if key != "" {
		require.Zero(t, proxy.Fired(faultproxy.RequireKey), "requests lacked the key")
		// A follower only logs a failure. For an error, a read has to give up.
		lasting := c.Faults[0]
		lasting.Skip, lasting.ForMillis = 0, 0
		proxy.Set(lasting)
		config.Timeout, config.Logger = time.Second, a.logger()
		reader, err := client.Dial(t.Context(), config)
		if err == nil {
			defer reader.Close()
			_, err = reader.Latest(t.Context(), suite.Streams[0])
		}
		require.Error(t, err)
		fmt.Fprintln(a, err)
		a.requireHidden(key)
	}
}

// upstreams starts the nodes behind the case's proxy, or a stream server on each.
func (c faultCase) upstreams(t *testing.T, chain *simchain.Chain, servers bool) (urls []string) {
	nodes := []*simchain.Node{chain.Node()}
	if c.PrunedBelow > 0 {
		pruned := chain.Node()
		pruned.PruneState(c.PrunedBelow)
		pruned.PruneBlocks(c.PrunedBelow)
		nodes = append(nodes, pruned)
	}
	for i, node := range nodes {
		if !servers {
			urls = append(urls, node.URL())
			continue
		}
		config := servertest.OnSim(chain, node)
		if i > 0 {
			config.Trust.Height, config.Trust.Hash = chain.TrustRoot(c.PrunedBelow)
		}
		s := servertest.Start(t, config)
		s.WaitHeight(chain.Height() - 1)
		urls = append(urls, s.URL())
	}
	return urls
}

// address returns the proxy's address with the key that the case requires, if any. A key that
// belongs in a header goes into the settings.
func (c faultCase) address(url string, config *client.Config) (address, key string) {
	i := slices.IndexFunc(c.Faults, func(f faultproxy.Fault) bool { return f.Name == faultproxy.RequireKey })
	if i < 0 {
		return url, ""
	}
	switch key = c.Faults[i].Other; c.Faults[i].In {
	case faultproxy.InPath:
		url += "/" + key
	case faultproxy.InQuery:
		url += "/?apikey=" + key
	case faultproxy.InUser:
		url = strings.Replace(url, "//", "//"+key+"@", 1)
	case faultproxy.InHeader:
		config.Headers = map[string]http.Header{url: {"X-Api-Key": {key}}}
	}
	return url, key
}

// numberedChain has so many blocks of publishNumber, and one that proves them.
func numberedChain(t *testing.T, streams []string, blocks int) *simchain.Chain {
	chain := simchain.New(t, simchain.Options{})
	for n := range blocks {
		publishNumber(t, chain, streams, n+1)
	}
	chain.Advance(1)
	return chain
}

// publishNumber makes a block that gives each stream its nth value.
func publishNumber(t *testing.T, chain *simchain.Chain, streams []string, n int) {
	chain.Block(func(ctx sdk.Context) {
		for _, id := range streams {
			namespace, name, _ := strings.Cut(id, "/")
			_, err := chain.Publisher(namespace).UpdateState(ctx, name, fmt.Appendf(nil, "v%d", n))
			require.NoError(t, err)
		}
	})
}

func isNumbered(entry client.Entry) bool {
	return string(entry.Value) == fmt.Sprint("v", entry.Sequence)
}

func TestBehindACacheAServerIsFreshOrNotReady(t *testing.T) {
	t.Parallel()
	streams := []string{"test/a"}
	chain := numberedChain(t, streams, 3)
	proxy := faultproxy.Start(t, chain.Node().URL())
	proxy.Set(faultproxy.Fault{Name: faultproxy.CacheInfo}, faultproxy.Fault{Name: faultproxy.DropEvents})
	config := servertest.OnSim(chain)
	config.Nodes = []string{proxy.URL()}
	s := servertest.Start(t, config)
	s.WaitHeight(3)

	publishNumber(t, chain, streams, 4)
	published := chain.Height()
	chain.Run(100 * time.Millisecond)
	s.WaitFor(func(status *serverv1.StatusResponse) bool {
		return min(status.Height, status.ArchiveHeight) >= published || status.Problem != ""
	})
}

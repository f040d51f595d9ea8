// Package soak is the fault campaign. It runs every part of vstream as a real process,
// harms them at random, records what each reader sees, and checks those histories
// against the guarantees. The seed fixes the faults, though not their timing.
package soak

import (
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

var (
	seed       = flag.Uint64("seed", 7, "the seed of the faults; 0 draws one")
	faultCount = flag.Int("faults", 12, "how many faults to inject")
	release    = flag.String("release", "", "the path of a vstreamd of format 1, to start the chain and the servers with and to run more readers")
)

type campaign struct {
	t     *testing.T
	ctx   context.Context
	tasks sync.WaitGroup
	home  string
	logs  string

	trust     client.TrustRoot
	addresses map[string]string // by key name
	nodes     []*node
	services  []*service
	input     input
	histories []*history
	injected  map[string]int
	database  *dbtest.Postgres
	archive   string // its URL
	servers   []*server
	providers []*faultproxy.Proxy

	upgradeHeight   int64 // 0 without a release
	serversUpgraded atomic.Bool

	height    atomic.Int64 // the highest that any node has committed
	mu        sync.Mutex
	appHashes []appHash
}

func TestCampaign(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	c := newCampaign(t)
	const operator = "operator"
	c.buildJavaScript()
	c.database = dbtest.StartPostgres(t)
	c.startChain(append(ownerKeys(), operator))
	require.NoError(t, cli.WriteTrustRoot(c.home, c.trust))
	c.joinByStateSync()
	c.startServers()
	observer, seen := c.startLossyReaders()
	c.startFollowers()
	from := c.height.Load() // the archive begins before the first publisher does, and not at the chain's start
	c.startServerReaders(from)
	readMirror := c.startMirror()
	publishers := c.startPublishers(seen)
	c.await("the first values", func() bool { return len(seen.reached()) == len(c.inputIDs()) })

	if *release != "" {
		c.startReleaseReaders(from)
		c.proposeUpgrade()
	}
	var changes sync.WaitGroup
	changes.Go(func() { c.changeValidators(operator) })
	changes.Go(func() {
		for n := range forks {
			c.fork(n, seen)
			c.sleep(time.Duration(*faultCount) * 200 * time.Millisecond)
		}
	})
	random := rand.New(rand.NewPCG(*seed, 0))
	if *release != "" {
		c.inject(random, random.IntN(min(*faultCount, faultsAroundUpgrade)+1))
		c.upgradeServers()
	}
	// The release's servers have none of what these need.
	c.startLists()
	checkRefusals := c.startReceipts(seen)
	c.startPartitionedListener(from)
	c.startWebhook(from)
	c.inject(random, *faultCount-c.injectedTotal())
	require.False(t, t.Failed(), "the campaign ends at its first failure")
	c.clearProviders()
	changes.Wait()
	c.awaitUpgrade()
	c.input.end()
	for _, publisher := range publishers {
		c.await(publisher.name, publisher.finished)
	}

	truth := c.readTruth(observer)
	began := time.Now()
	if !c.awaitReaders(truth) { // before the servers are killed, which would hide that one hangs
		for _, s := range c.servers {
			s.signal(syscall.SIGQUIT) // so that its log shows where
		}
		c.sleep(time.Second)
		c.check(truth)
		t.Fatal("the readers did not finish once the faults had ended")
	}
	t.Logf("The readers finished %s after the publishers.", time.Since(began).Round(time.Second))
	c.startLateReaders(from)
	c.awaitReaders(truth)
	readMirror(truth)
	checkRefusals(truth)
	c.checkArchive()
	c.check(truth)
}

func newCampaign(t *testing.T) *campaign {
	logs, err := os.MkdirTemp("", "vstream-soak-")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	c := &campaign{t: t, ctx: ctx, home: t.TempDir(), logs: logs, injected: map[string]int{}}
	c.serversUpgraded.Store(*release == "")
	clitest.Binary(t)
	t.Cleanup(func() {
		cancel()
		c.tasks.Wait()
		if t.Failed() {
			t.Logf("Repeat these faults with: make soak SEED=%d FAULTS=%d\nThe processes' logs are in %s", *seed, *faultCount, logs)
		} else {
			require.NoError(t, os.RemoveAll(logs))
		}
	})
	return c
}

// awaitReaders gives the readers time to finish, and reports whether all did.
func (c *campaign) awaitReaders(t truth) bool {
	unfinished := func(h *history) bool {
		reached := h.reached()
		return !h.sampled && slices.ContainsFunc(h.streams, func(id string) bool { return reached[id] < uint64(len(t[id].entries)) })
	}
	for deadline := time.Now().Add(clitest.Patience); time.Now().Before(deadline) && slices.ContainsFunc(c.histories, unfinished); {
		c.sleep(100 * time.Millisecond)
	}
	return !slices.ContainsFunc(c.histories, unfinished)
}

func (c *campaign) check(t truth) {
	entries := 0
	for _, stream := range t {
		entries += len(stream.entries)
	}
	c.t.Logf("seed %d: faults %v; %d blocks; %d entries in %d streams", *seed, c.injected, c.height.Load(), entries, len(t))
	c.t.Logf("the providers' faults fired: %v", c.providerFaultsFired())
	for _, h := range c.histories {
		for _, name := range slices.Sorted(maps.Keys(guarantees)) {
			assert.NoError(c.t, guarantees[name](h, t), "%s broke the guarantee %q", h.name, name)
		}
		assert.NotEmpty(c.t, h.reached(), "%s read nothing", h.name)
		counts := map[eventKind]int{}
		for _, e := range h.snapshot() {
			counts[e.kind]++
		}
		c.t.Logf("%s: %d deliveries, %d resumptions, %d cursors or acks, %d checkpoints, %d views, %d gaps",
			h.name, counts[delivered], counts[resumed], counts[madeDurable], counts[checkpointed], counts[viewed], counts[gapReported])
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	compared, err := checkAppHashes(c.appHashes)
	assert.NoError(c.t, err)
	assert.Positive(c.t, compared)
	c.t.Logf("%d app hashes compared", compared)
}

// sleep reports false if the campaign ended first.
func (c *campaign) sleep(delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-c.ctx.Done():
		return false
	}
}

// await ends the calling goroutine, and fails the campaign, unless the condition comes to hold.
func (c *campaign) await(what string, condition func() bool) {
	for deadline := time.Now().Add(clitest.Patience); !condition(); {
		if time.Now().After(deadline) || !c.sleep(100*time.Millisecond) {
			c.t.Fatalf("gave up waiting for %s at height %d", what, c.height.Load())
		}
	}
}

func (c *campaign) awaitBlocks(count int64) {
	target := c.height.Load() + count
	c.await("more blocks", func() bool { return c.height.Load() >= target })
}

func (c *campaign) newHistory(h *history) *history {
	if h.streams == nil {
		h.streams = c.streamIDs()
	}
	c.histories = append(c.histories, h)
	return h
}

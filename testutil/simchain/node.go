package simchain

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/rpc/core"
	"github.com/cometbft/cometbft/rpc/jsonrpc/server"
	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/require"
)

var servedMethods = []string{
	"health", "status", "abci_info", "abci_query", "commit", "header", "blockchain", "validators", "block_results",
	"subscribe", "unsubscribe", "unsubscribe_all",
}

// Node serves a chain on a loopback port, with CometBFT's own RPC handlers and
// default limits. It has health, status, abci_info, abci_query, commit, header,
// blockchain, validators and block_results, and at /websocket subscriptions to
// NewBlockEvents and NewBlockHeader.
type Node struct {
	chain *Chain

	mu          sync.Mutex
	standsAt    int64 // 0 follows the chain
	appLags     bool
	prunedState [][2]int64
	lowestBlock int64

	running   sync.Mutex // guards the rest
	address   string
	stop      func() // nil while stopped
	bus       *cmttypes.EventBus
	announced int64
}

// Node starts one more node of the chain. It stops when the test ends.
func (c *Chain) Node() *Node {
	c.tb.Helper()
	n := &Node{chain: c, address: "127.0.0.1:0"}
	c.mu.Lock()
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	n.Start()
	c.tb.Cleanup(n.Stop)
	return n
}

// URL returns the node's RPC address, which a restart keeps.
func (n *Node) URL() string {
	n.running.Lock()
	defer n.running.Unlock()
	return "http://" + n.address
}

// StandAt makes the node answer as if height were the newest. With 0 it follows
// the chain again. Blocks that it catches up on are announced.
func (n *Node) StandAt(height int64) {
	n.set(func() { n.standsAt = height })
}

// HoldCommit can keep the node where a real one is in the middle of a block: status
// and commit have the newest height, and the application and the events do not.
func (n *Node) HoldCommit(on bool) {
	n.set(func() { n.appLags = on })
}

// PruneState removes the state of all heights below the one given.
func (n *Node) PruneState(below int64) { n.PruneStateRange(1, below-1) }

// PruneStateRange removes the state of the heights from first to last, inclusive.
func (n *Node) PruneStateRange(first, last int64) {
	n.set(func() { n.prunedState = append(n.prunedState, [2]int64{first, last}) })
}

// PruneBlocks removes the headers, validators and results below a height.
func (n *Node) PruneBlocks(below int64) {
	n.set(func() { n.lowestBlock = below })
}

// Unprune gives the node all its state and blocks back.
func (n *Node) Unprune() {
	n.set(func() { n.prunedState, n.lowestBlock = nil, 0 })
}

func (n *Node) set(change func()) {
	n.mu.Lock()
	change()
	n.mu.Unlock()
	n.announce()
}

// Start serves again after [Node.Stop], on the same port.
func (n *Node) Start() {
	tb := n.chain.tb
	tb.Helper()
	n.running.Lock()
	defer n.running.Unlock()
	if n.stop != nil {
		return
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", n.address)
	require.NoError(tb, err)
	bus := cmttypes.NewEventBus()
	require.NoError(tb, bus.Start())

	// Closing a server leaves its WebSockets open.
	var sockets sync.Map
	limits := server.DefaultConfig()
	httpServer := &http.Server{
		Handler:           server.PreChecksHandler(server.RecoverAndLogHandler(n.routes(bus), log.NewNopLogger()), limits),
		ReadHeaderTimeout: limits.ReadTimeout,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				sockets.Store(conn, nil)
			}
		},
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = httpServer.Serve(listener)
	}()

	n.address, n.bus = listener.Addr().String(), bus
	_, n.announced = n.heights()
	n.stop = func() {
		_ = httpServer.Close()
		<-served
		for conn := range sockets.Range {
			_ = conn.(net.Conn).Close()
		}
		_ = bus.Stop()
	}
}

// Stop closes the node's port and all its connections.
func (n *Node) Stop() {
	n.running.Lock()
	defer n.running.Unlock()
	if n.stop != nil {
		n.stop()
		n.stop = nil
	}
}

// Subscribers returns how many connections have a subscription.
func (n *Node) Subscribers() int {
	n.running.Lock()
	defer n.running.Unlock()
	if n.stop == nil {
		return 0
	}
	return n.bus.NumClients()
}

func (n *Node) routes(bus *cmttypes.EventBus) http.Handler {
	env := &core.Environment{
		ProxyAppQuery:    appView{node: n},
		StateStore:       stateView{node: n},
		BlockStore:       blockView{node: n},
		ConsensusReactor: peerView{n},
		P2PTransport:     peerView{n},
		PubKey:           n.chain.options.Validators[0].Key.PubKey(),
		EventBus:         bus,
		Logger:           log.NewNopLogger(),
		Config:           *config.DefaultRPCConfig(),
	}
	all, routes := env.GetRoutes(), core.RoutesMap{}
	for _, method := range servedMethods {
		routes[method] = all[method]
	}
	sockets := server.NewWebsocketManager(routes,
		server.OnDisconnect(func(client string) { _ = bus.UnsubscribeAll(context.Background(), client) }),
		server.ReadLimit(env.Config.MaxBodyBytes),
		server.WriteChanCapacity(env.Config.WebSocketWriteBufferSize))
	mux := http.NewServeMux()
	mux.HandleFunc("/websocket", sockets.WebsocketHandler)
	server.RegisterRPCFuncs(mux, routes, env.Logger)
	return mux
}

// announce sends the events of the blocks that the node has newly reached.
func (n *Node) announce() {
	n.running.Lock()
	defer n.running.Unlock()
	_, reached := n.heights()
	if n.stop != nil && n.bus.NumClients() > 0 {
		for height := max(n.announced+1, n.chain.options.InitialHeight); height <= reached; height++ {
			r := n.chain.record(height)
			// Publishing fails only on a stopped bus.
			_ = n.bus.PublishEventNewBlockHeader(cmttypes.EventDataNewBlockHeader{Header: r.meta.Header})
			_ = n.bus.PublishEventNewBlockEvents(cmttypes.EventDataNewBlockEvents{
				Height: height, Events: r.results.Events, NumTxs: int64(r.meta.NumTxs),
			})
		}
	}
	n.announced = max(n.announced, reached)
}

// heights returns the newest height of the node's block store and of its application.
func (n *Node) heights() (blocks, state int64) {
	blocks = n.chain.Height()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.standsAt > 0 {
		blocks = min(blocks, n.standsAt)
	}
	if n.appLags && blocks > n.chain.options.InitialHeight {
		return blocks, blocks - 1
	}
	return blocks, blocks
}

func (n *Node) base() int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return max(n.lowestBlock, n.chain.options.InitialHeight)
}

func (n *Node) pruned(height int64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.prunedState {
		if r[0] <= height && height <= r[1] {
			return true
		}
	}
	return false
}

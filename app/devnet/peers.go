package devnet

import (
	"strings"
	"sync"
	"time"

	"github.com/cometbft/cometbft/p2p"
)

const redialEvery = 50 * time.Millisecond

// peerList names the other nodes in the form of config.toml.
func (n *Node) peerList() string {
	var peers []string
	for _, peer := range n.network.Nodes {
		if peer != n {
			peers = append(peers, peer.peerAddress.String())
		}
	}
	return strings.Join(peers, ",")
}

// stayConnected keeps a node connected to those before it, until run ends. CometBFT's persistent
// peers are dialed seconds late, even by a node that has stopped since. The others would then
// take that dead connection for the node, and turn it away for two minutes after a restart.
func (n *Node) stayConnected(run *instance) {
	if n.index == 0 {
		return
	}
	var dialer sync.WaitGroup
	stop := make(chan struct{})
	dialer.Go(func() {
		for {
			for _, peer := range n.network.Nodes[:n.index] {
				peer.connectFrom(run.comet.Switch())
			}
			select {
			case <-time.After(redialEvery):
			case <-stop:
				return
			}
		}
	})
	run.onClose(func() error {
		close(stop)
		dialer.Wait()
		return nil
	})
}

// connectFrom has another node's switch dial this one, unless it is connected or this one is down.
func (n *Node) connectFrom(other *p2p.Switch) {
	n.transition.Lock()
	defer n.transition.Unlock()
	if n.running.Load() != nil {
		_ = other.DialPeerWithAddress(n.peerAddress) // The next round tries again.
	}
}

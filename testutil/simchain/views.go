package simchain

import (
	"context"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/state"
	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/cometbft/cometbft/version"

	"github.com/vstream-zone/vstream/testutil/internal/missing"
)

// The views show the chain to CometBFT's RPC handlers as far as one node has it.
// They implement only what servedMethods call; the embedded interfaces are nil.

type appView struct {
	proxy.AppConnQuery
	node *Node
}

func (v appView) Info(context.Context, *abci.RequestInfo) (*abci.ResponseInfo, error) {
	_, height := v.node.heights()
	info := &abci.ResponseInfo{Data: "simchain", LastBlockHeight: height}
	if r := v.node.chain.record(height); r != nil {
		info.LastBlockAppHash = r.results.AppHash
	}
	return info, nil
}

func (v appView) Query(_ context.Context, request *abci.RequestQuery) (*abci.ResponseQuery, error) {
	req, ask := *request, v.node.chain.app.query
	_, latest := v.node.heights()
	if req.Height == 0 {
		req.Height = latest
	}
	switch {
	case req.Height > latest:
		return missing.Future(ask, req)
	case v.node.pruned(req.Height):
		return missing.Pruned(ask, req, latest)
	}
	return ask(req)
}

type blockView struct {
	state.BlockStore
	node *Node
}

func (v blockView) Base() int64 { return v.node.base() }

func (v blockView) Height() int64 {
	height, _ := v.node.heights()
	return height
}

func (v blockView) LoadBaseMeta() *cmttypes.BlockMeta { return v.LoadBlockMeta(v.Base()) }

func (v blockView) LoadBlockMeta(height int64) *cmttypes.BlockMeta {
	if r := v.node.chain.record(height); r != nil {
		return r.meta
	}
	return nil
}

func (v blockView) LoadBlockCommit(height int64) *cmttypes.Commit {
	return v.node.chain.record(height).commit
}

func (v blockView) LoadSeenCommit(height int64) *cmttypes.Commit { return v.LoadBlockCommit(height) }

type stateView struct {
	state.Store
	node *Node
}

func (v stateView) LoadValidators(height int64) (*cmttypes.ValidatorSet, error) {
	if r := v.node.chain.record(height); r != nil {
		return r.signers.set, nil
	}
	if r := v.node.chain.record(height - 1); r != nil {
		return r.next.set, nil
	}
	return nil, state.ErrNoValSetForHeight{Height: height}
}

func (v stateView) LoadFinalizeBlockResponse(height int64) (*abci.ResponseFinalizeBlock, error) {
	_, latest := v.node.heights()
	if r := v.node.chain.record(height); r != nil && height <= latest {
		return r.results, nil
	}
	return nil, state.ErrNoABCIResponsesForHeight{Height: height}
}

type peerView struct{ node *Node }

func (peerView) WaitSync() bool      { return false }
func (peerView) Listeners() []string { return nil }
func (peerView) IsListening() bool   { return false }

func (v peerView) NodeInfo() p2p.NodeInfo {
	return p2p.DefaultNodeInfo{
		ProtocolVersion: p2p.NewProtocolVersion(version.P2PProtocol, version.BlockProtocol, 0),
		Network:         v.node.chain.ID(),
		Version:         version.TMCoreSemVer,
		Moniker:         "simchain",
		Other:           p2p.DefaultNodeInfoOther{TxIndex: "off"},
	}
}

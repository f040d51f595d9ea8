package faultproxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/mempool"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
	cmttypes "github.com/cometbft/cometbft/types"
)

// Faults of a mempool. They apply to a broadcast_tx_sync that is not part of a batch.
const (
	// LoseTx accepts a transaction, and never passes it on. Until the fault is cleared, the same
	// bytes are then answered as already in the cache, in the words of Other if that is set.
	LoseTx Name = "lose-tx"
	// HoldTx is LoseTx, but passes the transaction on once the fault ends.
	HoldTx Name = "hold-tx"
	// RepeatTx sends a transaction twice, Millis apart, as a balancer that retries does, and
	// gives the second answer. Other replaces the words of an error.
	RepeatTx Name = "repeat-tx"
	// RefuseTx answers with the error Other, by default that of a full mempool, without asking the node.
	RefuseTx Name = "refuse-tx"
)

var writeFaults = []Name{LoseTx, HoldTx, RepeatTx, RefuseTx}

const methodBroadcast = "broadcast_tx_sync"

// mishandleTx answers a request in the mempool's name, if a fault says so.
func (p *Proxy) mishandleTx(w http.ResponseWriter, upstream string, body []byte, c *call) bool {
	var tx cmttypes.Tx
	if c.Method != methodBroadcast || json.Unmarshal(c.named["tx"], &tx) != nil {
		return false
	}
	a := answer{JSONRPC: "2.0", ID: c.ID}
	fail := func(words string) { a.Error = rpctypes.RPCInternalError(nil, errors.New(words)).Error }
	if f := p.strike(RefuseTx, c); f != nil {
		fail(cmp.Or(f.Other, mempool.ErrMempoolIsFull{}.Error()))
	} else if f := p.swallowed(tx); f != nil {
		fail(cmp.Or(f.Other, mempool.ErrTxInCache.Error()))
	} else if f := cmp.Or(p.strike(LoseTx, c), p.strike(HoldTx, c)); f != nil {
		p.keep(f, string(tx), nil)
		a.Result, _ = cmtjson.Marshal(coretypes.ResultBroadcastTx{Hash: tx.Hash()})
		if f.Name == HoldTx {
			go p.sendWhenCleared(f, upstream, body)
		}
	} else if f := p.strike(RepeatTx, c); f != nil {
		_, _ = p.send(http.MethodPost, upstream, body)
		sleep(p.ctx, f.Millis)
		if second, err := p.send(http.MethodPost, upstream, body); err != nil || json.Unmarshal(second.body, &a) != nil {
			panic(http.ErrAbortHandler)
		}
		if a.Error != nil && f.Other != "" {
			fail(f.Other)
		}
	} else {
		return false
	}
	writeJSON(w, a)
	return true
}

// swallowed returns the fault that has accepted a transaction before, if any.
func (p *Proxy) swallowed(tx cmttypes.Tx) *activeFault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range []Name{LoseTx, HoldTx} {
		if f := p.faults[name]; f != nil {
			if _, known := f.kept[string(tx)]; known {
				return f
			}
		}
	}
	return nil
}

func (p *Proxy) sendWhenCleared(f *activeFault, upstream string, body []byte) {
	select {
	case <-f.cleared:
		_, _ = p.send(http.MethodPost, upstream, body)
	case <-p.ctx.Done():
	}
}

package main

import (
	"encoding/hex"
	"net/http/httptest"
	"strings"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// validators are the first's number and their count. None leaves the set as it is.
type validators [2]int

func (v validators) set() []simchain.Validator {
	if v[1] == 0 {
		return nil
	}
	return simchain.NewValidators(v[0], v[1])
}

type chainParams struct {
	ChainID       string
	InitialHeight int64
	ClockOffset   int64 // milliseconds
	Validators    validators
	ExportOf      *int
	Format1       bool
}

func (h *harness) chain(p chainParams) int {
	options := simchain.Options{
		ChainID:       p.ChainID,
		InitialHeight: p.InitialHeight,
		Validators:    p.Validators.set(),
		Format1:       p.Format1,
		Clock:         func() time.Time { return time.Now().Add(time.Duration(p.ClockOffset) * time.Millisecond) },
	}
	if p.ExportOf != nil {
		options.Genesis = h.chains[*p.ExportOf].Export()
	}
	h.chains = append(h.chains, simchain.New(h, options))
	return len(h.chains) - 1
}

type chainAt struct {
	Chain  int
	Height int64
}

func (h *harness) branch(p chainAt) int {
	h.chains = append(h.chains, h.chains[p.Chain].Branch(p.Height))
	return len(h.chains) - 1
}

func (h *harness) startLog(p chainAt) int64 { return h.chains[p.Chain].StartLog() }

func (h *harness) root(p chainAt) map[string]any {
	height, hash := h.chains[p.Chain].TrustRoot(p.Height)
	return map[string]any{"chainId": h.chains[p.Chain].ID(), "height": height, "hash": hex.EncodeToString(hash)}
}

// write is one call of a module's publisher. "plant" puts a value under the stream's key in another store.
type write struct {
	Op, ID, Parent string
	Sequence       uint64
	Values         [][]byte
}

type blocksParams struct {
	Chain  int
	Blocks []struct {
		Writes, Late   []write
		NextValidators validators
		Age            int64 // milliseconds
	}
}

func (h *harness) blocks(p blocksParams) int64 {
	chain := h.chains[p.Chain]
	for _, b := range p.Blocks {
		block := simchain.Block{Begin: writer(chain, b.Writes), Late: writer(chain, b.Late), NextValidators: b.NextValidators.set()}
		if b.Age != 0 {
			block.Time = time.Now().Add(-time.Duration(b.Age) * time.Millisecond)
		}
		chain.Commit(block)
	}
	return chain.Height()
}

func writer(chain *simchain.Chain, writes []write) func(sdk.Context) {
	return func(ctx sdk.Context) {
		for _, w := range writes {
			namespace, name, _ := strings.Cut(w.ID, "/")
			publisher, value, more := chain.Publisher(namespace), w.Values[0], w.Values[1:]
			var err error
			switch w.Op {
			case "finish":
				_, err = publisher.Finish(ctx, name, value)
			case "fail":
				_, err = publisher.Fail(ctx, name, value)
			case "fork":
				_, err = publisher.Fork(ctx, name, w.Parent, w.Sequence, value, more...)
			case "plant":
				chain.OtherStore(ctx).Set(types.StreamKey(w.ID), value)
			default:
				_, err = publisher.UpdateState(ctx, name, value, more...)
			}
			check(err)
		}
	}
}

func (h *harness) node(p chainAt) string {
	node := h.chains[p.Chain].Node()
	h.nodes[node.URL()] = node
	return node.URL()
}

type steerParams struct {
	URL, Action string
	First, Last int64
}

// steer acts on a node, and returns how many subscribers it has.
func (h *harness) steer(p steerParams) int {
	node := h.nodes[p.URL]
	map[string]func(){
		"stop":        node.Stop,
		"start":       node.Start,
		"unprune":     node.Unprune,
		"standAt":     func() { node.StandAt(p.First) },
		"pruneBlocks": func() { node.PruneBlocks(p.First) },
		"pruneState":  func() { node.PruneStateRange(p.First, p.Last) },
		"subscribers": func() {},
	}[p.Action]()
	return node.Subscribers()
}

func (h *harness) proxy(upstreams []string) map[string]string {
	proxy := faultproxy.Start(h, upstreams...)
	control := httptest.NewServer(proxy.Control())
	h.Cleanup(control.Close)
	return map[string]string{"url": proxy.URL(), "control": control.URL}
}

func (h *harness) ports(struct{}) int { return clitest.FreePortBase(h) }

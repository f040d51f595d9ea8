package faultproxy

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Faults in a stream server's subscription with proof material. Stream limits those about
// cells and leaves to one ID, and From and To limit all to those blocks. The faults that
// come before a request apply to all of a server's paths, which are their Methods.
const (
	// ChangeEntry changes a cell's first value.
	ChangeEntry Name = "change-entry"
	// ChangeKind turns a cell's last update into a finish, or an end into an update.
	ChangeKind Name = "change-kind"
	// InventEntry adds a value to a cell.
	InventEntry Name = "invent-entry"
	// RepeatEntry doubles a cell's first value.
	RepeatEntry Name = "repeat-entry"
	// ReorderEntries swaps a cell's first two values, if they differ.
	ReorderEntries Name = "reorder-entries"
	// OmitEntry leaves out a cell's last value.
	OmitEntry Name = "omit-entry"
	// OmitStream leaves out a cell, and keeps its leaf.
	OmitStream Name = "omit-stream"
	// RepeatStream sends a cell twice.
	RepeatStream Name = "repeat-stream"
	// OmitLeaf leaves out a leaf, by default the first, with its cell, and lowers the count.
	OmitLeaf Name = "omit-leaf"
	// HideLeaf replaces a leaf of a partial tree, by default the first, by its hash, and leaves out its cell.
	HideLeaf Name = "hide-leaf"
	// ReorderLeaves swaps a journal entry's first two leaves.
	ReorderLeaves Name = "reorder-leaves"
	// OmitBlock leaves out a journal entry with its cells, and keeps the checkpoints.
	OmitBlock Name = "omit-block"
	// RepeatBlock sends the previous journal entry with its cells again, before the next.
	RepeatBlock Name = "repeat-block"
	// EarlyCheckpoint sends a block's checkpoint before its journal entry.
	EarlyCheckpoint Name = "early-checkpoint"
	// ClaimGap announces a journal entry as missing, in place of it and its cells.
	ClaimGap Name = "claim-gap"
	// MissingCheckpoints leaves the response open at a journal entry, and sends nothing
	// more, not even a checkpoint.
	MissingCheckpoints Name = "missing-checkpoints"
	// EndlessEvent sends an event that never ends in place of a journal entry, pausing
	// Millis between its parts.
	EndlessEvent Name = "endless-event"
	// CutEvent closes the connection in the middle of a cell's event.
	CutEvent Name = "cut-event"
)

var subscriptionFaults = []Name{
	ChangeEntry, ChangeKind, InventEntry, RepeatEntry, ReorderEntries, OmitEntry, OmitStream, RepeatStream,
	OmitLeaf, HideLeaf, ReorderLeaves, OmitBlock, RepeatBlock, EarlyCheckpoint, ClaimGap, MissingCheckpoints, EndlessEvent, CutEvent,
}

const subscribePath = "/v1/subscribe"

type proofEvent struct {
	Journal *journalEvent `json:"journal,omitempty"`
	Tree    *journalEvent `json:"tree,omitempty"`
	Cell    *cellEvent    `json:"cell,omitempty"`
}

type journalEvent struct {
	Sequence  uint64      `json:"sequence"`
	Height    int64       `json:"height"`
	Time      string      `json:"time"`
	LeafCount int         `json:"leaf_count"`
	Leaves    []leafEvent `json:"leaves"`
	Nodes     []nodeEvent `json:"nodes,omitempty"`
}

type nodeEvent struct {
	Depth int        `json:"depth"`
	Leaf  *leafEvent `json:"leaf,omitempty"`
	Hash  string     `json:"hash,omitempty"`
}

type leafEvent struct {
	Stream        string       `json:"stream"`
	FirstSequence uint64       `json:"first_sequence"`
	Digest        types.Digest `json:"digest"`
}

type cellEvent struct {
	Stream      string   `json:"stream"`
	PriorDigest string   `json:"prior_digest"`
	Kind        string   `json:"kind"`
	Values      [][]byte `json:"values"`
}

// subscription passes on one subscription, event by event.
type subscription struct {
	proxy *Proxy
	w     http.ResponseWriter
	r     *http.Request
	call  *call

	sequence     uint64 // of the journal entry being sent
	sent         []byte // its events so far, as they came
	hideAll      bool
	hiddenLeaves []string
}

// serveStreamServer passes on a request to a stream server.
func (p *Proxy) serveStreamServer(w http.ResponseWriter, r *http.Request) {
	c := &call{Method: r.URL.Path}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.count(1, []*call{c})
	p.admit(c)
	if p.turnAway(w, r, len(body), c) || p.hidePaths(w, r, c) {
		return
	}
	cacheable := r.Method == http.MethodGet && r.URL.Path == routeHistory
	if cacheable && p.strike(PostOnly, c) != nil {
		http.Error(w, "only POST is allowed", http.StatusMethodNotAllowed)
		return
	}
	upstream := p.upstream(c)
	req, err := http.NewRequestWithContext(r.Context(), r.Method, upstream+r.URL.RequestURI(), bytes.NewReader(body))
	var res *http.Response
	if err == nil {
		req.Header = r.Header.Clone()
		req.Header.Del("Accept-Encoding")
		res, err = p.client.Do(req)
	}
	if err != nil {
		http.Error(w, "faultproxy: "+err.Error(), http.StatusBadGateway)
		return
	}
	defer res.Body.Close()
	w.Header().Set("Content-Type", res.Header.Get("Content-Type"))
	if res.Header.Get("Content-Type") == protobufType && (cacheable || r.Header.Get("Content-Type") == protobufType) {
		reply, err := io.ReadAll(res.Body)
		if err == nil && cacheable {
			body, err = (&serverv1.HistoryRequest{Stream: r.URL.Query().Get("stream")}).Marshal()
		}
		if err == nil {
			reply, err = p.editArchiveReply(upstream, r.URL.Path, body, reply)
		}
		if err != nil {
			http.Error(w, "faultproxy: "+err.Error(), http.StatusBadGateway)
			return
		}
		if !p.capReply(w, len(reply), c) {
			_, _ = w.Write(reply)
		}
		return
	}
	w.WriteHeader(res.StatusCode)
	if res.StatusCode != http.StatusOK || r.URL.Path != subscribePath {
		_, _ = io.Copy(w, res.Body)
		return
	}

	x := &subscription{proxy: p, w: w, r: r, call: c}
	var event []byte
	for lines := bufio.NewReader(res.Body); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		if event = append(event, line...); len(line) == 1 {
			x.pass(event)
			event = event[:0]
		}
	}
}

func (x *subscription) write(event []byte) {
	if _, err := x.w.Write(event); err != nil || http.NewResponseController(x.w).Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

func (x *subscription) writeProof(proof proofEvent) {
	data, _ := json.Marshal(proof) // it was just decoded
	x.write(fmt.Appendf(nil, "event: proof\ndata: %s\n\n", data))
}

func (x *subscription) strike(name Name) bool { return x.proxy.strike(name, x.call) != nil }

func (x *subscription) strikeStream(name Name, id string) bool {
	f := x.proxy.active(name, x.call)
	return f != nil && f.coversStream(id) && x.strike(name)
}

func (x *subscription) pass(event []byte) {
	var proof proofEvent
	data, isProof := strings.CutPrefix(string(event), "event: proof\ndata: ")
	if !isProof || json.Unmarshal([]byte(data), &proof) != nil {
		x.write(event)
		return
	}
	if j := cmp.Or(proof.Journal, proof.Tree); j != nil && j.Sequence != x.sequence {
		x.begin(j)
	}
	x.sent = append(x.sent, event...)
	switch {
	case x.hideAll:
	case proof.Journal != nil:
		x.editLeaves(proof.Journal)
		x.writeProof(proof)
	case proof.Tree != nil:
		x.editTree(proof.Tree)
		x.writeProof(proof)
	case proof.Cell != nil:
		id := proof.Cell.Stream
		if slices.Contains(x.hiddenLeaves, id) || x.strikeStream(OmitStream, id) {
			return
		}
		if x.strikeStream(CutEvent, id) {
			x.write(event[:len(event)/2])
			panic(http.ErrAbortHandler)
		}
		if x.strikeStream(RepeatStream, id) {
			x.write(event)
		}
		x.editCell(proof.Cell)
		x.writeProof(proof)
	}
}

// begin applies the faults that come before a journal entry.
func (x *subscription) begin(j *journalEvent) {
	x.call.height = j.Height
	if len(x.sent) > 0 && x.strike(RepeatBlock) {
		x.write(x.sent)
	}
	x.sequence, x.sent, x.hiddenLeaves, x.hideAll = j.Sequence, nil, nil, x.strike(OmitBlock)
	if x.strike(EarlyCheckpoint) {
		x.write(fmt.Appendf(nil, "event: checkpoint\nid: %d\ndata: {\"height\":%[1]d}\n\n", j.Height))
	}
	if x.strike(ClaimGap) {
		x.hideAll = true
		x.write(fmt.Appendf(nil, "event: gap\ndata: "+
			`{"first_journal_sequence":%d,"last_journal_sequence":%[1]d,"first_height":%d,"last_height":%[2]d}`+"\n\n", j.Sequence, j.Height))
	}
	if x.strike(MissingCheckpoints) {
		<-x.r.Context().Done()
		panic(http.ErrAbortHandler)
	}
	if f := x.proxy.strike(EndlessEvent, x.call); f != nil {
		part := spaces
		if f.Millis > 0 {
			part = spaces[:1]
		}
		for x.write([]byte("event: proof\ndata: ")); sleep(x.r.Context(), f.Millis); {
			x.write(part)
		}
		panic(http.ErrAbortHandler)
	}
}

func (x *subscription) editLeaves(j *journalEvent) {
	if i := slices.IndexFunc(j.Leaves, func(leaf leafEvent) bool { return x.strikeStream(OmitLeaf, leaf.Stream) }); i >= 0 {
		x.hiddenLeaves = append(x.hiddenLeaves, j.Leaves[i].Stream)
		j.Leaves = slices.Delete(j.Leaves, i, i+1)
	}
	j.LeafCount -= len(x.hiddenLeaves)
	if len(j.Leaves) > 1 && x.strike(ReorderLeaves) {
		j.Leaves[0], j.Leaves[1] = j.Leaves[1], j.Leaves[0]
	}
}

func (x *subscription) editTree(j *journalEvent) {
	struck := func(name Name) int {
		i := slices.IndexFunc(j.Nodes, func(node nodeEvent) bool { return node.Leaf != nil && x.strikeStream(name, node.Leaf.Stream) })
		if i >= 0 {
			x.hiddenLeaves = append(x.hiddenLeaves, j.Nodes[i].Leaf.Stream)
		}
		return i
	}
	if i := struck(HideLeaf); i >= 0 {
		leaf := j.Nodes[i].Leaf
		hash := types.JournalRoot([]types.JournalLeaf{{ID: leaf.Stream, FirstSequence: leaf.FirstSequence, Digest: leaf.Digest}})
		j.Nodes[i].Leaf, j.Nodes[i].Hash = nil, hex.EncodeToString(hash)
	}
	if i := struck(OmitLeaf); i >= 0 {
		j.Nodes = slices.Delete(j.Nodes, i, i+1)
	}
	if len(j.Nodes) > 1 && x.strike(ReorderLeaves) {
		j.Nodes[0], j.Nodes[1] = j.Nodes[1], j.Nodes[0]
	}
}

func (x *subscription) editCell(c *cellEvent) {
	switch {
	case x.strikeStream(ChangeEntry, c.Stream):
		c.Values[0] = append(c.Values[0], '!')
	case x.strikeStream(ChangeKind, c.Stream):
		if c.Kind == "update" {
			c.Kind = "finish"
		} else {
			c.Kind = "update"
		}
	case x.strikeStream(InventEntry, c.Stream):
		c.Values = append(c.Values, []byte("invented"))
	case x.strikeStream(RepeatEntry, c.Stream):
		c.Values = slices.Insert(c.Values, 0, c.Values[0])
	case len(c.Values) > 1 && !bytes.Equal(c.Values[0], c.Values[1]) && x.strikeStream(ReorderEntries, c.Stream):
		c.Values[0], c.Values[1] = c.Values[1], c.Values[0]
	case x.strikeStream(OmitEntry, c.Stream):
		c.Values = c.Values[:len(c.Values)-1]
	}
}

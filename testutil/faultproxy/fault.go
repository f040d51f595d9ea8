package faultproxy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Name names a kind of fault. The names are stable, and the same in the control API.
type Name string

// Faults of the transport. They apply to whole HTTP requests, and Method selects
// the requests that have such a call.
const (
	// Delay holds each request and each event for Millis.
	Delay Name = "delay"
	// Stall holds requests until it is cleared. They then reach the node even if
	// their sender has given up.
	Stall Name = "stall"
	// DropConnection closes the connection without asking the node. Setting it with
	// no Method also closes the open WebSockets.
	DropConnection Name = "drop-connection"
	// LoseReply asks the node, then closes the connection.
	LoseReply Name = "lose-reply"
	// DropEvents discards events on a WebSocket that otherwise works.
	DropEvents Name = "drop-events"
	// SilenceSocket leaves WebSockets open but sends nothing on them, not even pongs.
	SilenceSocket Name = "silence-socket"
	// ReorderBatch reverses the replies to a batch.
	ReorderBatch Name = "reorder-batch"
	// RefuseBatch refuses batches of more than Index calls, with CometBFT's error.
	RefuseBatch Name = "refuse-batch"
	// Balance sends requests to the upstreams in turn. Without it the first gets all.
	Balance Name = "balance"
	// BalanceAtRandom sends each request to any upstream, drawn with the seed Index.
	BalanceAtRandom Name = "balance-at-random"
	// EndlessReply sends a reply that never ends, pausing Millis between its parts.
	EndlessReply Name = "endless-reply"
	// HugeReply pads the true reply with Index bytes of white space, 256 MiB by default.
	HugeReply Name = "huge-reply"
)

// Faults of an honest node.
const (
	// Lag answers as a node whose newest block is Height.
	Lag Name = "lag"
	// PruneState answers as a node without the state from From to To.
	PruneState Name = "prune-state"
	// PruneBlocks answers as a node whose lowest block is Height.
	PruneBlocks Name = "prune-blocks"
)

// Lies about a cell, in answers to store queries and to the Cells query. A proof
// is left as it was, unless the fault is Consistent.
const (
	// ChangeValue changes the value at offset Index, modulo their number.
	ChangeValue Name = "change-value"
	// DropValue removes that value.
	DropValue Name = "drop-value"
	// RepeatValue doubles that value.
	RepeatValue Name = "repeat-value"
	// OlderCell gives the genuine cell that stood at Height, by default the previous one.
	OlderCell Name = "older-cell"
	// WrapTime adds 2^64 nanoseconds to the time, which then hashes as before.
	WrapTime Name = "wrap-time"
	// WrapEndState adds 256 to the end state, which then hashes as before.
	WrapEndState Name = "wrap-end-state"
	// HintPriorStream sets prior.stream to Other, by default a stream that does not exist.
	HintPriorStream Name = "hint-prior-stream"
	// HintPriorHeight sets prior.height to Height, by default one far ahead.
	HintPriorHeight Name = "hint-prior-height"
	// HintPriorOffset raises prior.offset by Index+1.
	HintPriorOffset Name = "hint-prior-offset"
	// HintImported inverts the imported flag.
	HintImported Name = "hint-imported"
)

// Lies in answers to store queries.
const (
	// OtherKey gives the genuine answer for the stream Other, by default the journal.
	OtherKey Name = "other-key"
	// OtherStore gives the genuine answer of the store Other, by default "bank".
	OtherStore Name = "other-store"
	// OtherHeight gives the genuine answer at Height, by default the height before the cell's.
	OtherHeight Name = "other-height"
	// FalseAbsence denies the key, with a genuine proof that the next key is absent.
	FalseAbsence Name = "false-absence"
	// SkipNeighbour answers for an absent key with the genuine proof of the key just after the
	// next stream, so that a list would leave that stream out.
	SkipNeighbour Name = "skip-neighbour"
	// EmptyAnswer reports success with no value, proof or log.
	EmptyAnswer Name = "empty-answer"
	// FlipCellByte flips a bit in byte Index of the value. Past the end it does not fire.
	FlipCellByte Name = "flip-cell-byte"
	// FlipProofByte does so in the data of the proof's operations, counted end to end.
	FlipProofByte Name = "flip-proof-byte"
)

// Lies about headers. A false app hash is the root of the proof that the proxy gives
// for Stream at the height before, so that header and Consistent lie agree. With no
// Stream it is arbitrary.
const (
	// FewSignatures leaves a commit with Index signatures, or by default with the
	// most that is not more than two thirds of the power.
	FewSignatures Name = "few-signatures"
	// ChangeHeader gives a header a false app hash, and keeps the true signatures.
	ChangeHeader Name = "change-header"
	// ForgeHeader gives a header a false app hash and validator set, signed by that set.
	ForgeHeader Name = "forge-header"
	// TwoWayHeader answers for each height with the forged and the true header in
	// turn, the forged one first unless Index is 1.
	TwoWayHeader Name = "two-way-header"
)

// Lies in what no proof covers.
const (
	// HideChange answers Heads and Streams with the heads of Height. With no Height
	// it leaves the heads out.
	HideChange Name = "hide-change"
	// HideStream leaves Stream, by default every stream, out of a node's or a server's listings.
	HideStream Name = "hide-stream"
	// HideEvents removes the module's events from block_results and from WebSockets.
	HideEvents Name = "hide-events"
	// FarHeight claims Height, by default one far ahead, in status, abci_info, Heads and Streams.
	FarHeight Name = "far-height"
)

var transportFaults = []Name{
	Delay, Stall, DropConnection, LoseReply, DropEvents, SilenceSocket,
	ReorderBatch, RefuseBatch, Balance, BalanceAtRandom, EndlessReply, HugeReply,
}

// Names lists every fault.
func Names() []Name {
	names := slices.Concat(transportFaults, providerFaults, writeFaults, subscriptionFaults, pathFaults)
	for _, e := range editors() {
		names = append(names, e.name)
	}
	return names
}

// Answers selects queries by whether they ask for a proof.
type Answers string

// The zero Answers selects both.
const (
	Proved   Answers = "proved"
	Unproved Answers = "unproved"
)

// Fault is one way to misbehave. Only Name is required: the fields up to ForMillis
// narrow where it applies, and the rest are parameters that its Name explains.
type Fault struct {
	Name Name `json:"name"`
	// Method is a JSON-RPC method or the path of a query, or several with commas between them.
	// A WebSocket is "subscribe".
	Method string `json:"method,omitempty"`
	// Stream limits store queries, and lies about cells and heads, to one ID.
	Stream string `json:"stream,omitempty"`
	// Answers limits a fault to queries with or without a proof.
	Answers Answers `json:"answers,omitempty"`
	// From and To limit it to calls about these heights, inclusive. 0 is no limit.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
	// Skip lets this many chances pass first.
	Skip int `json:"skip,omitempty"`
	// Times is how often it fires. 0 is no limit.
	Times int `json:"times,omitempty"`
	// ForMillis ends it so long after it first fires. 0 is no limit.
	ForMillis int `json:"for_millis,omitempty"`

	Millis int      `json:"millis,omitempty"`
	Height int64    `json:"height,omitempty"`
	Index  int      `json:"index,omitempty"`
	Other  string   `json:"other,omitempty"`
	Status int      `json:"status,omitempty"`
	In     KeyPlace `json:"in,omitempty"`
	// Consistent makes a lie agree with itself. A changed cell gets the sequence and
	// digest of its values, and replaces the one inside the proof. An answer to
	// another question names the key and height that were asked for.
	Consistent bool `json:"consistent,omitempty"`
}

func (f Fault) validate() error {
	switch {
	case !slices.Contains(Names(), f.Name):
		return fmt.Errorf("no fault is named %q; choose from %v", f.Name, Names())
	case f.Answers != "" && f.Answers != Proved && f.Answers != Unproved:
		return fmt.Errorf("%s: answers is %q, and must be %q, %q or empty", f.Name, f.Answers, Proved, Unproved)
	case min(f.From, f.To, f.Height) < 0 || min(f.Skip, f.Times, f.ForMillis, f.Millis, f.Index) < 0:
		return fmt.Errorf("%s: no number may be negative", f.Name)
	case (f.Name == Lag || f.Name == PruneBlocks) && f.Height == 0:
		return fmt.Errorf("%s needs a height", f.Name)
	case f.Name == PruneState && f.To == 0:
		return fmt.Errorf("%s needs to, the last height that is pruned", f.Name)
	case (f.Name == Delay || f.Name == SlowReply || f.Name == LateResults) && f.Millis == 0:
		return fmt.Errorf("%s needs millis", f.Name)
	case f.Name == TokenBucket && f.Index == 0:
		return fmt.Errorf("%s needs index, the requests a second", f.Name)
	case f.Name == RequireKey && (f.Other == "" || !slices.Contains(keyPlaces, f.In)):
		return fmt.Errorf("%s needs other, the key, and in, which is one of %q", f.Name, keyPlaces)
	case f.Status != 0 && (f.Status < 200 || f.Status > 599):
		return fmt.Errorf("%s: the status must be from 200 to 599, not %d", f.Name, f.Status)
	}
	return nil
}

// selects reports whether the fault's method, stream and kind of answer are the call's.
func (f Fault) selects(c *call) bool {
	isCalled := func(method string) bool { return method == c.Method || method == c.query.Path }
	if f.Method != "" && !slices.ContainsFunc(strings.Split(f.Method, ","), isCalled) {
		return false
	}
	if f.Stream != "" && c.query.Path == pathStore && !bytes.Equal(c.query.Data, types.StreamKey(f.Stream)) {
		return false
	}
	return f.Answers == "" || c.Method == methodQuery && c.query.Prove == (f.Answers == Proved)
}

func (f Fault) coversHeight(height int64) bool {
	return height >= f.From && (f.To == 0 || height <= f.To)
}

func (f Fault) coversStream(id string) bool { return f.Stream == "" || f.Stream == id }

// activeFault is a fault that is switched on. The proxy's lock guards what changes.
type activeFault struct {
	Fault
	cleared chan struct{}
	chances int

	served     map[int64]int        // commits by height, for TwoWayHeader
	firstAsked map[int64]time.Time  // by height, for LateResults
	kept       map[string][]byte    // for the caches
	bucket     func() *rate.Limiter // for TokenBucket
	random     *rand.Rand           // for BalanceAtRandom
}

func activate(f Fault) *activeFault {
	return &activeFault{
		Fault: f, cleared: make(chan struct{}),
		served: map[int64]int{}, firstAsked: map[int64]time.Time{}, kept: map[string][]byte{},
		bucket: sync.OnceValue(func() *rate.Limiter {
			bucket := rate.NewLimiter(rate.Limit(f.Index), f.Index)
			bucket.AllowN(time.Now(), f.Index)
			return bucket
		}),
		random: rand.New(rand.NewPCG(uint64(f.Index), 0)),
	}
}

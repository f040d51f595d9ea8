// Package sse is the HTTP form of a subscription, which the stream server writes and
// the reader reads. The comments in proto/vstream/server/v1/subscribe.proto define it.
package sse

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// Path is where a server takes subscriptions.
	Path = "/v1/subscribe"
	// ContentType is that of the response.
	ContentType = "text/event-stream"
	// maxEventBytes bounds every event.
	maxEventBytes = 1 << 20
	// LeavesPerEvent keeps a journal entry's events within maxEventBytes.
	LeavesPerEvent = 2048
)

// The names of events.
const (
	EventCheckpoint = "checkpoint"
	EventEntry      = "entry"
	EventProof      = "proof"
	EventGap        = "gap"
	EventProblem    = "problem"
)

// Request is the body of a POST.
type Request struct {
	Filters             []filter.Filter `json:"filters"`
	FromHeight          int64           `json:"from_height,omitempty"`
	Prove               bool            `json:"prove,omitempty"`
	FromJournalSequence uint64          `json:"from_journal_sequence,omitempty"`
	Partial             bool            `json:"partial,omitempty"`
}

// Checkpoint says that everything through a height was sent.
type Checkpoint struct {
	Height int64 `json:"height"`
}

// Proof holds one of its fields.
type Proof struct {
	Journal *Journal `json:"journal,omitempty"`
	Tree    *Tree    `json:"tree,omitempty"`
	Cell    *Cell    `json:"cell,omitempty"`
}

// Journal is a journal entry with the next of its leaves.
type Journal struct {
	Sequence  uint64    `json:"sequence"`
	Height    int64     `json:"height"`
	Time      time.Time `json:"time"`
	LeafCount uint32    `json:"leaf_count"`
	Leaves    []Leaf    `json:"leaves"`
}

// Tree is a journal entry with the next nodes of its partial tree.
type Tree struct {
	Sequence uint64    `json:"sequence"`
	Height   int64     `json:"height"`
	Time     time.Time `json:"time"`
	Nodes    []Node    `json:"nodes"`
}

// Node has either a leaf or a hash.
type Node struct {
	Depth uint32        `json:"depth"`
	Leaf  *Leaf         `json:"leaf,omitempty"`
	Hash  *types.Digest `json:"hash,omitempty"`
}

// Leaf is a [types.JournalLeaf].
type Leaf struct {
	ID            string       `json:"stream"`
	FirstSequence uint64       `json:"first_sequence"`
	Digest        types.Digest `json:"digest"`
}

// Cell is what one flush added to one stream.
type Cell struct {
	Stream      string       `json:"stream"`
	PriorDigest types.Digest `json:"prior_digest"`
	Kind        string       `json:"kind"`
	Values      [][]byte     `json:"values"`
}

// Gap is history that a server lacks. Both ranges are inclusive.
type Gap struct {
	FirstJournalSequence uint64 `json:"first_journal_sequence"`
	LastJournalSequence  uint64 `json:"last_journal_sequence"`
	FirstHeight          int64  `json:"first_height"`
	LastHeight           int64  `json:"last_height"`
}

// The codes of a [Problem], named as in gRPC.
const (
	CodeInvalidArgument   = "INVALID_ARGUMENT"
	CodeOutOfRange        = "OUT_OF_RANGE"
	CodeResourceExhausted = "RESOURCE_EXHAUSTED"
	CodeUnavailable       = "UNAVAILABLE"
	CodeInternal          = "INTERNAL"
)

// Problem says why a server refused or ended a subscription.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Height  int64  `json:"height,omitempty"` // the server's newest, with CodeOutOfRange
}

// Error quotes the message, which a reader must not pass to a terminal as it is.
func (p *Problem) Error() string { return fmt.Sprintf("%.400q", p.Code+": "+p.Message) }

// Encode returns an event whose data is one of this package's messages. JSON escapes
// every line break, so nothing in the data can pass for a field or another event.
func Encode(name string, message any) []byte {
	data, err := json.Marshal(message)
	if err != nil {
		panic(err) // only a time past the year 9999 fails, and no valid cell has one
	}
	event := append(make([]byte, 0, len(data)+48), "event: "+name+"\n"...)
	if checkpoint, ok := message.(Checkpoint); ok {
		event = fmt.Appendf(event, "id: %d\n", checkpoint.Height)
	}
	return append(append(append(event, "data: "...), data...), "\n\n"...)
}

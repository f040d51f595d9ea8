package listener

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
)

// Definition says what a listener delivers, and how. It never changes.
type Definition struct {
	// Name is 1 to 128 characters of A-Z a-z 0-9 . _ - and starts with a letter or digit.
	Name    string          `json:"name"`
	Filters []filter.Filter `json:"filters"`
	// FromHeight is the first block to deliver. Zero is the start of the archive.
	FromHeight int64 `json:"from_height,omitempty"`
	// Since, in place of FromHeight, starts with the first block whose time is at or after it.
	Since   time.Time `json:"since,omitzero"`
	Options Options   `json:"options"`
}

// Options tune delivery. A zero field takes its default.
type Options struct {
	// BatchSize is the most entries in a batch: 100 by default, at most 10,000.
	BatchSize int `json:"batch_size,omitempty"`
	// AckTimeout is how long a subscriber has to answer: 30 s by default.
	AckTimeout Duration `json:"ack_timeout,omitempty"`
	// OnGap is [BlockStream] by default.
	OnGap GapPolicy `json:"on_gap,omitempty"`
	// MaxDeliveries is how often a batch may fail before its entries come one by one,
	// and how often one entry may fail before it is parked. Zero never gives up.
	MaxDeliveries int `json:"max_deliveries,omitempty"`
}

// GapPolicy says what a listener does about entries that the archive lacks.
type GapPolicy string

const (
	// BlockStream holds back each stream that lacks entries until the archive has them.
	BlockStream GapPolicy = "block_stream"
	// Report delivers a notice in [Batch.Gaps], and goes on without the entries for good.
	Report GapPolicy = "report"
)

// Duration is a [time.Duration] whose JSON form is text such as "30s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%.40q is not a duration such as "30s"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Info is a listener and its status. Its options have their defaults filled in.
type Info struct {
	Definition
	Started bool   `json:"started"`
	Status  Status `json:"status"`
}

// Status says how far a listener has come.
type Status struct {
	// Checkpoint is the height through which every matching entry is acknowledged,
	// parked, in a gap or in a held stream.
	Checkpoint int64 `json:"checkpoint"`
	// Lag is the archive's height minus Checkpoint.
	Lag int64 `json:"lag"`
	// Gaps are what the listener waits for: missing blocks, and the first 100 streams
	// that it holds back.
	Gaps []Gap `json:"gaps"`
	// HeldStreams counts the streams that are behind Checkpoint: those that wait at a gap,
	// and those that are catching up after one.
	HeldStreams int `json:"held_streams"`
	// Subscribers counts those on all servers that share the archive.
	Subscribers int `json:"subscribers"`
	// Redeliveries counts the batches that came back unacknowledged, since the listener
	// was created or reset.
	Redeliveries int64 `json:"redeliveries"`
	Parked       int   `json:"parked"`
}

// Gap is history that the archive lacks, in one of two forms: sequences of a stream, or
// blocks, in which any stream may have changed. Ranges include both ends.
type Gap struct {
	Stream        string `json:"stream,omitempty"`
	FirstSequence uint64 `json:"first_sequence,omitempty"`
	LastSequence  uint64 `json:"last_sequence,omitempty"`
	FirstHeight   int64  `json:"first_height,omitempty"`
	LastHeight    int64  `json:"last_height,omitempty"`
}

func (g Gap) String() string {
	if g.Stream == "" {
		return fmt.Sprintf("blocks %d to %d", g.FirstHeight, g.LastHeight)
	}
	return fmt.Sprintf("sequences %d to %d of %s", g.FirstSequence, g.LastSequence, g.Stream)
}

// Parked is an entry that was set aside because it kept failing.
type Parked struct {
	// ID orders a listener's parked entries.
	ID    int64        `json:"id"`
	Entry client.Entry `json:"entry"`
	// Reason is how the last delivery failed: "nack", "timeout" or "disconnect".
	Reason   string    `json:"reason"`
	ParkedAt time.Time `json:"parked_at"`
	// Replaying is set from [Client.Replay] until the entry is acknowledged or parked again.
	Replaying bool `json:"replaying"`
}

type request struct {
	Version string `json:"jsonrpc"`
	ID      uint64 `json:"id"`
	Method  string `json:"method"`
	Params  []any  `json:"params"`
}

func encodeRequest(id uint64, method string, params ...any) ([]byte, error) {
	return json.Marshal(request{"2.0", id, "vstream_" + method, params})
}

// message is a response or a notification.
type message struct {
	ID     uint64          `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	Params struct {
		Result *Batch `json:"result"`
		Error  *Error `json:"error"`
	} `json:"params"`
}

package listener

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
)

// Definition says what a listener delivers, and how. It has at most one start: FromHeight,
// FromNext, Since or After.
type Definition struct {
	// Name is 1 to 128 characters of A-Z a-z 0-9 . _ - and starts with a letter or digit.
	Name    string          `json:"name"`
	Filters []filter.Filter `json:"filters"`
	// FromHeight is the first block to deliver, which may lie in the future. Zero is the start of
	// the archive, or of what retention has left of all the listener's streams. On a server that
	// was started late, that is the oldest block that backfill found in its first search.
	FromHeight int64 `json:"from_height,omitempty"`
	// FromNext starts with the next block that the archive gets.
	FromNext bool `json:"from_next,omitempty"`
	// Since starts with the first block whose time is at or after it, and may lie in the future.
	// All later blocks come too, even a restarted chain's first, which has its genesis time.
	//
	// Missing blocks that may hold that first one are a gap, and so is all that precedes a late
	// server's oldest block. Those that arrive and turn out to be earlier are left out, unless
	// the chain restarted among them: then all from the restart on is delivered.
	Since time.Time `json:"since,omitzero"`
	// After starts with the block of an entry that the archive has, and leaves out that stream's
	// entries through it.
	After   EntryID `json:"after,omitzero"`
	Options Options `json:"options"`
}

// EntryID names an entry.
type EntryID struct {
	Stream   string `json:"stream"`
	Sequence uint64 `json:"sequence"`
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
	// RetryDelay is the pause before a batch comes again, 250 ms by default. It doubles
	// with each failure up to MaxRetryDelay, which is 30 s or RetryDelay, whichever is more.
	RetryDelay    Duration `json:"retry_delay,omitempty"`
	MaxRetryDelay Duration `json:"max_retry_delay,omitempty"`
	// Window is how many batches of a partition may be in flight: 1 by default, at most 256.
	Window int `json:"window,omitempty"`
	// Partitions is the number of independent places over which streams are spread, so
	// that so many subscribers can work at once: 1 by default, at most 64.
	Partitions int `json:"partitions,omitempty"`
	// Webhook, if it has a URL, has the server consume the listener itself.
	Webhook Webhook `json:"webhook,omitzero"`
}

// Webhook is where a server POSTs each batch, signed by the Standard Webhooks specification.
type Webhook struct {
	URL string `json:"url"`
}

// Update is a change to a listener. What is nil stays as it is.
type Update struct {
	Filters []filter.Filter `json:"filters,omitzero"`
	Options OptionsUpdate   `json:"options,omitzero"`
	// Reset is a height for [Client.Reset], which then is part of the change. Another
	// number of partitions needs it.
	Reset *int64 `json:"reset,omitempty"`
}

// OptionsUpdate has new values for [Options]. A MaxDeliveries of zero removes the limit,
// and a Webhook without a URL the webhook.
type OptionsUpdate struct {
	BatchSize     *int       `json:"batch_size,omitempty"`
	AckTimeout    *Duration  `json:"ack_timeout,omitempty"`
	OnGap         *GapPolicy `json:"on_gap,omitempty"`
	MaxDeliveries *int       `json:"max_deliveries,omitempty"`
	RetryDelay    *Duration  `json:"retry_delay,omitempty"`
	MaxRetryDelay *Duration  `json:"max_retry_delay,omitempty"`
	Window        *int       `json:"window,omitempty"`
	Partitions    *int       `json:"partitions,omitempty"`
	Webhook       *Webhook   `json:"webhook,omitempty"`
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
	// WebhookSecret signs the webhook's requests. Only the answer to the call that gave
	// the listener its webhook has it.
	WebhookSecret string `json:"webhook_secret,omitempty"`
}

// Status says how far a listener has come. With several partitions, that is the slowest.
type Status struct {
	// Checkpoint is the height through which every matching entry is acknowledged,
	// parked, in a gap or in a held stream. It passes blocks with no match within about
	// a second, with or without subscribers.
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
	// OldestUnacked is the time of the first block after Checkpoint that published anything.
	OldestUnacked time.Time `json:"oldest_unacked,omitzero"`
	// LastError names a batch that came back, and says why. An ack clears it.
	LastError string `json:"last_error,omitempty"`
	// Problem says why the server cannot read on in its archive.
	Problem string `json:"problem,omitempty"`
	// HoldsRetention says that the archive keeps blocks beyond its retention for this listener.
	HoldsRetention bool `json:"holds_retention,omitempty"`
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

// Parked is an entry that was set aside because it kept failing, or was skipped.
type Parked struct {
	// ID orders a listener's parked entries.
	ID    int64        `json:"id"`
	Entry client.Entry `json:"entry"`
	// Reason is how the last delivery failed: "nack", "timeout", "disconnect", "webhook" or
	// "skip". Any more that is known follows a colon.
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

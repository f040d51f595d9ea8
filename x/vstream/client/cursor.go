package client

import (
	"context"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Cursor is a place in a stream: just after the entry with its sequence. It is valid
// on any source, and inside a cell. Cursor{Stream: id} is the stream's start.
//
// A cursor from [Entry.Cursor] also identifies the history that it belongs to, and
// [Client.Since] refuses it with [ErrBadCursor] on any other. Under another chain ID
// it holds only if its digest links to the stream's head, as after a restart from an
// export. One with only a stream and a sequence is taken on faith.
type Cursor struct {
	ChainID  string       `json:"chain_id"`
	Stream   string       `json:"stream"`
	Sequence uint64       `json:"sequence"`
	Digest   types.Digest `json:"digest"`
	// Time is the entry's. It tells a source that has not reached the entry yet from a
	// chain that was reset and never will.
	Time time.Time `json:"time,omitzero"`
	// Subscription is set only by [Client.Subscribe], whose cursors are places in the
	// journal. A store must keep it, as the JSON form does.
	Subscription SubscriptionPlace `json:"subscription,omitzero"`
}

// SubscriptionPlace is what a subscription's [Cursor] has beyond its place in the journal.
type SubscriptionPlace struct {
	// Filters identifies the filters, since with others the cursor would pass over
	// their matches. Clear it to go on from the same place with other filters.
	Filters string `json:"filters,omitempty"`
	// FromHeight is a start that the chain has not reached yet.
	FromHeight int64 `json:"from_height,omitempty"`
	// Stream and Sequence are the last match delivered from the journal entry after the cursor's.
	Stream   string `json:"stream,omitempty"`
	Sequence uint64 `json:"sequence,omitempty"`
}

// CursorStore keeps one cursor for each stream. Saving after an entry is handled
// gives at-least-once delivery. For exactly-once, save in the same transaction as
// the entry's effects.
type CursorStore interface {
	// Load returns the stream's cursor, or its start if none was ever saved. Damage
	// is an error, never the start.
	Load(ctx context.Context, stream string) (Cursor, error)
	// Save replaces the cursors of their streams, all or none, and returns once that is durable.
	Save(ctx context.Context, cursors ...Cursor) error
}

package listeners

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// checkpoint is a listener's place in the archive. It is stored as JSON, under the
// version of the archive's schema.
type checkpoint struct {
	// Unread is all that the listener has yet to read, in order. The last span has no
	// end. Those before it are holes: blocks that were missing when it came by.
	Unread []span `json:"unread"`
	// Height is that of the last span's start, on the present chain.
	Height int64 `json:"height"`
	// Start is the position through which nothing is wanted.
	Start uint64 `json:"start"`
	// Floor is the start height, for as long as lower blocks may follow Start.
	Floor int64 `json:"floor,omitempty"`
	// Keep is the position after which retention must leave everything.
	Keep uint64 `json:"keep"`
	// Singles is how many more entries go one to a batch, to find one that fails.
	Singles int `json:"singles,omitempty"`
}

// span is the blocks after a position, less the first Offset entries that the filters
// name in the first of them.
type span struct {
	After  uint64 `json:"after"`
	Offset int    `json:"offset,omitempty"`
	// The rest is set in a hole.
	Last        uint64 `json:"last,omitempty"`
	FirstHeight int64  `json:"first_height,omitempty"`
	LastHeight  int64  `json:"last_height,omitempty"`
}

func (s span) gap() listener.Gap {
	return listener.Gap{FirstHeight: s.FirstHeight, LastHeight: s.LastHeight}
}

func (c checkpoint) holes() []span { return c.Unread[:len(c.Unread)-1] }
func (c checkpoint) front() *span  { return &c.Unread[len(c.Unread)-1] }

func (c checkpoint) clone() checkpoint {
	c.Unread = slices.Clone(c.Unread)
	return c
}

func (c checkpoint) equal(other checkpoint) bool {
	return slices.Equal(c.Unread, other.Unread) && c.Height == other.Height && c.Keep == other.Keep && c.Singles == other.Singles
}

// Value implements [driver.Valuer].
func (c checkpoint) Value() (driver.Value, error) {
	text, err := json.Marshal(c)
	return string(text), err
}

// Scan implements [sql.Scanner].
func (c *checkpoint) Scan(column any) error {
	text, _ := column.(string)
	*c = checkpoint{}
	if err := json.Unmarshal([]byte(text), c); err != nil || len(c.Unread) == 0 {
		return fmt.Errorf("a listener's checkpoint is damaged: %.200q", text)
	}
	return nil
}

// startAt returns the checkpoint before a height, or with 0 at the start of the archive.
// It locks retention out until the transaction has stored it.
func startAt(tx *archive.Tx, height int64, onGap listener.GapPolicy, field string) (checkpoint, error) {
	if err := tx.Lock(); err != nil {
		return checkpoint{}, err
	}
	state, err := tx.State()
	if err != nil {
		return checkpoint{}, err
	}
	start := state.Pruned
	if height > 0 {
		if start, err = tx.PositionBefore(height); err != nil {
			return checkpoint{}, err
		}
	}
	if start < state.Pruned && onGap == listener.BlockStream {
		return checkpoint{}, refuse(listener.ErrInvalid,
			"%s is %d, but retention has removed the blocks through %d; give a later height, or 0 for the start of the archive", field, height, state.PrunedHeight)
	}
	return checkpoint{Unread: []span{{After: start}}, Height: max(height-1, 0), Start: start, Floor: height, Keep: start}, nil
}

// mark is the place of a stream that a hole put out of step with the checkpoint.
type mark struct {
	// through is the last sequence that was handled. Reading skips all up to it.
	through uint64
	// held says that reading skips the stream, and leaves it to catch up on its own.
	held bool
	// lacks is the last sequence of the gap after through, or 0 if it waits for none.
	lacks uint64
}

// tries is the history of the batch that follows the checkpoint, or of a replay.
type tries struct {
	returns  int // times it came back unacknowledged
	failures int // those that count toward max_deliveries
	retryAt  retryTime
}

// retryTime is the end of a pause. It is stored in Unix milliseconds.
type retryTime struct{ time.Time }

// Value implements [driver.Valuer].
func (t retryTime) Value() (driver.Value, error) { return max(t.UnixMilli(), 0), nil }

// Scan implements [sql.Scanner]. It bounds the pause, which another server's clock may have set.
func (t *retryTime) Scan(column any) error {
	stored, _ := column.(int64)
	t.Time = time.UnixMilli(min(stored, time.Now().Add(longestBackoff).UnixMilli()))
	return nil
}

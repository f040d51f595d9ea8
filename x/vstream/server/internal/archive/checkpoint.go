package archive

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"
)

// Checkpoint is a partition's place in the archive. It is stored as JSON, under the
// version of the archive's schema.
type Checkpoint struct {
	// Unread is all that the listener has yet to read, in order. The last span, the front,
	// has no end. Those before it are holes: blocks that were missing when it came by.
	Unread []Span `json:"unread"`
	// Height is that of the front's start, on the present chain.
	Height int64 `json:"height"`
	// Start is the position through which the listener wants nothing.
	Start uint64 `json:"start"`
	// Floor is the height that the listener asked to start at. It is kept for as long as
	// lower blocks may follow Start, and is 0 from then on.
	Floor int64 `json:"floor,omitempty"`
	// Since is the time that the listener asked to start at, until its block is known.
	// Latest is set if a hole hides that block: it is that position's, or an earlier one.
	Since  time.Time `json:"since,omitzero"`
	Latest uint64    `json:"latest,omitempty"`
	// Keep is the position after which retention must leave everything.
	Keep uint64 `json:"keep"`
	// Singles is how many more entries go one to a batch, to find the one that makes a batch fail.
	Singles int `json:"singles,omitempty"`
	// Omit are entries that lie ahead, and are not to be delivered.
	Omit []Omission `json:"omit,omitempty"`
}

// Omission is a run of one stream's sequences. It includes both ends.
type Omission struct {
	Stream string `json:"stream"`
	First  uint64 `json:"first"`
	Last   uint64 `json:"last"`
}

// Place is where an entry stands in its block, whatever streams a listener names.
type Place struct {
	Flush    int    `json:"flush,omitempty"` // the journal's entry, from 0 in each block
	Stream   string `json:"stream"`
	Sequence uint64 `json:"sequence"`
}

// Compare orders places as entries are delivered. The zero place is before all.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Flush, other.Flush), cmp.Compare(p.Stream, other.Stream), cmp.Compare(p.Sequence, other.Sequence))
}

// Span is the blocks after a position.
type Span struct {
	After uint64 `json:"after"`
	// Past is the last entry that was handled in the first of them, if that is begun.
	Past Place `json:"past,omitzero"`
	// Offset is how schema version 2 said the same: as a count of the entries of the listener's streams.
	Offset int `json:"offset,omitempty"`
	// Only a hole has a last position, and the heights within which its blocks lie.
	Last        uint64 `json:"last,omitempty"`
	FirstHeight int64  `json:"first_height,omitempty"`
	LastHeight  int64  `json:"last_height,omitempty"`
	// Unreported marks a hole that was passed before the listener was told to report gaps.
	Unreported bool `json:"unreported,omitempty"`
}

// Begun reports whether part of the span's first block is handled.
func (s Span) Begun() bool { return s.Past != Place{} || s.Offset > 0 }

// Seeking reports whether the listener has yet to find where its time begins.
func (c Checkpoint) Seeking() bool { return !c.Since.IsZero() && c.Latest == 0 }

// Holes returns the unread spans that have an end.
func (c Checkpoint) Holes() []Span { return c.Unread[:len(c.Unread)-1] }

// Front returns the span in which new blocks arrive.
func (c Checkpoint) Front() *Span { return &c.Unread[len(c.Unread)-1] }

// Clone returns a copy that shares no memory.
func (c Checkpoint) Clone() Checkpoint {
	c.Unread, c.Omit = slices.Clone(c.Unread), slices.Clone(c.Omit)
	return c
}

// Value implements [driver.Valuer].
func (c Checkpoint) Value() (driver.Value, error) {
	text, err := json.Marshal(c)
	return string(text), err
}

// Scan implements [sql.Scanner].
func (c *Checkpoint) Scan(column any) error {
	text, _ := column.(string)
	*c = Checkpoint{}
	if err := json.Unmarshal([]byte(text), c); err != nil || len(c.Unread) == 0 {
		return fmt.Errorf("a listener's checkpoint is damaged: %.200q", text)
	}
	return nil
}

// Mark is a listener's place in one stream that a hole put out of step with its checkpoint.
type Mark struct {
	// Through is the last sequence that was handled. Reading blocks skips all up to it.
	Through uint64
	// Held says that reading blocks skips the whole stream, which catches up on its own.
	Held bool
	// Lacks is the last sequence of the gap after Through, or 0 if the stream waits for none.
	Lacks uint64
}

// Marks returns a partition's marks by stream.
func (tx *Tx) Marks(id int64) (map[string]Mark, error) {
	marks := map[string]Mark{}
	return marks, tx.each(func(rows *sql.Rows) error {
		var stream string
		var m Mark
		err := rows.Scan(&stream, &m.Through, &m.Held, &m.Lacks)
		marks[stream] = m
		return err
	}, "SELECT stream, through, held, lacks FROM listener_marks WHERE listener = ?", id)
}

// AwaitedGaps returns up to limit of the gaps at which a listener's streams wait, by stream.
// They have no heights or digest.
func (tx *Tx) AwaitedGaps(id int64, limit int) ([]Gap, error) {
	return collect(tx, func(g *Gap) []any { return []any{&g.Stream, &g.First, &g.Last} },
		"SELECT stream, through + 1, lacks FROM listener_marks WHERE listener IN "+partitionsOf+" AND lacks > 0 ORDER BY stream LIMIT ?", id, limit)
}

func (tx *Tx) setMarks(partition int64, marks map[string]Mark) (err error) {
	for stream, mark := range marks {
		if mark == (Mark{}) {
			_, err = tx.exec("DELETE FROM listener_marks WHERE listener = ? AND stream = ?", partition, stream)
		} else {
			_, err = tx.exec(`INSERT INTO listener_marks VALUES (?, ?, ?, ?, ?) ON CONFLICT (listener, stream)
				DO UPDATE SET through = excluded.through, held = excluded.held, lacks = excluded.lacks`, partition, stream, mark.Through, mark.Held, mark.Lacks)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// NextHeight returns the height of the block that follows a position, or 0 if that very
// block cannot be read.
func (tx *Tx) NextHeight(position uint64) int64 {
	blocks, err := tx.journalCells(Query{After: position, MaxBlocks: 1}, math.MaxInt64)
	if err != nil {
		return 0
	}
	return blocks[0].Height()
}

// BlockTimeAfter returns the time of the first block after a position, or the zero time.
func (tx *Tx) BlockTimeAfter(position uint64) (time.Time, error) {
	var unixNano int64
	if ok, err := found(tx.queryRow("SELECT unix_nano FROM blocks WHERE sequence > ? ORDER BY sequence LIMIT 1", position).Scan(&unixNano)); !ok {
		return time.Time{}, err
	}
	return time.Unix(0, unixNano).UTC(), nil
}

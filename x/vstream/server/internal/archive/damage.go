package archive

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxDamage bounds the places that are remembered. Others show again once those are repaired.
const maxDamage = 1000

// ErrDamaged marks rows that this package cannot have written. Every [Damage] is one.
var ErrDamaged = errors.New("the archive is damaged")

// Site says where damage lies. The zero value says that it is not known.
type Site struct {
	Position uint64 // a journal entry of a block
	Stream   string // with Sequence, an entry of a cell
	Sequence uint64
	Tree     bool
}

// Damage is the error of a transaction that met something other than what was written.
// Its text is fit for the public.
type Damage struct {
	Site
	cause error
}

func (d *Damage) Error() string { return d.cause.Error() }
func (d *Damage) Unwrap() error { return d.cause }

func damagef(site Site, format string, args ...any) error {
	return &Damage{site, fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))}
}

// damaged returns nil if there is no fault. The block's journal cell must be valid.
func damaged(b *Block, fault error) error {
	if fault == nil {
		return nil
	}
	return damagef(Site{Position: b.Position()}, "its block at height %d: %w", b.Height(), fault)
}

// asDamage gives every error that shows damage the type for it.
func asDamage(err error) error {
	switch _, typed := errors.AsType[*Damage](err); {
	case typed:
	case corruptFile(err) || corruptRelation(err):
		return damagef(Site{}, "%w", err)
	case errors.Is(err, ErrDamaged):
		return &Damage{cause: err}
	}
	return err
}

// scanHistory scans a row of history, whose columns can have no other types than were written.
func scanHistory(rows *sql.Rows, columns ...any) error {
	err := rows.Scan(columns...)
	if err != nil && rows.Err() == nil && !errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w: %.200s", ErrDamaged, err.Error())
	}
	return err
}

// checkRow decodes a stored cell, and holds it to its digest and to the sequences beside it.
func checkRow(id string, first, last uint64, raw []byte) (*types.StreamCell, error) {
	cell := new(types.StreamCell)
	err := cell.Unmarshal(raw)
	if err == nil {
		err = cell.Validate()
	}
	if err == nil && (cell.FirstSequence() != first || cell.Sequence != last) {
		err = fmt.Errorf("it has the sequences %d to %d", cell.FirstSequence(), cell.Sequence)
	}
	if err != nil {
		return nil, damagef(Site{Stream: id, Sequence: first}, "its cell of %.255q at sequence %d: %w", id, first, err)
	}
	return cell, nil
}

// links reports whether one valid cell goes on from another.
func links(older, newer *types.StreamCell) bool {
	return newer.Prior.GetSequence() == older.Sequence && newer.PriorDigest() == types.Digest(older.Digest)
}

// CellAfter returns the stream's first cell that starts after a sequence, or nil.
func (tx *Tx) CellAfter(id string, sequence uint64) (cell *types.StreamCell, err error) {
	err = tx.eachCell(func(stream types.Stream) error {
		cell = stream.Cell
		return nil
	}, "stream = ? AND first_sequence > ? ORDER BY first_sequence LIMIT 1", id, sequence)
	return cell, err
}

// checkLacking fails if the entry before the first cell after a sequence is lost. The
// archive holds the entry before each of its cells, or has a gap for it, or has removed it.
func (tx *Tx) checkLacking(id string, sequence uint64) error {
	next, err := tx.CellAfter(id, sequence)
	if next == nil || next.Prior.GetStream() != id {
		return err
	}
	before := next.Prior.Sequence
	if known, err := tx.knownToLack(id, before); err != nil || known {
		return err
	}
	if held, err := tx.Cell(id, before); held != nil || err != nil {
		return err
	}
	return damagef(Site{Stream: id, Sequence: before}, "it has lost sequence %d of %s", before, id)
}

func (tx *Tx) knownToLack(id string, sequence uint64) (known bool, _ error) {
	err := tx.queryRow(`SELECT EXISTS (SELECT 1 FROM gaps WHERE stream = ? AND first_sequence <= ? AND sequence >= ?)
		OR EXISTS (SELECT 1 FROM pruned WHERE stream = ? AND sequence >= ?)`, id, sequence, sequence, id, sequence).Scan(&known)
	return known, err
}

// checkHint checks the stream that a valid cell's prior names, which no digest covers. Only
// a stream's first cell names another, and the archive knows of that one's entry. A
// transaction that writes history may be between the two, and checks nothing.
func (tx *Tx) checkHint(id string, cell *types.StreamCell) error {
	prior := cell.Prior
	if prior == nil || prior.Stream == id || tx.state != nil {
		return nil
	}
	earlier, ownErr := tx.rowAtOrBefore(id, prior.Sequence)
	inherited, parentErr := tx.rowAtOrBefore(prior.Stream, prior.Sequence)
	lacking, err := tx.knownToLack(prior.Stream, prior.Sequence)
	if err = cmp.Or(ownErr, parentErr, err); err != nil || earlier == nil && (lacking || inherited != nil) {
		return err
	}
	return damagef(Site{Stream: id, Sequence: cell.FirstSequence()}, "its cell of %s at sequence %d cannot go on from %s", id, cell.FirstSequence(), prior.Stream)
}

// noteDamage remembers and logs the damage that an error shows, and returns the error.
func (a *Archive) noteDamage(err error) error {
	damage, ok := errors.AsType[*Damage](err)
	if !ok {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.damage[damage.Site] == nil && len(a.damage) < maxDamage {
		a.damage[damage.Site], a.found = damage, a.found+1
		a.logger.Error("the archive is damaged, and nothing past that place is delivered until it is repaired", "error", damage)
		select {
		case a.damaged <- struct{}{}:
		default:
		}
	}
	return err
}

// Damage returns what this process has met and is not yet repaired, the best placed first.
func (a *Archive) Damage() []*Damage {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.SortedFunc(maps.Values(a.damage), func(a, b *Damage) int {
		return cmp.Or(cmp.Compare(b.Position, a.Position), cmp.Compare(b.Stream, a.Stream), cmp.Compare(b.Sequence, a.Sequence))
	})
}

// DamageFound counts the places that [Archive.Damage] has ever had.
func (a *Archive) DamageFound() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.found
}

// NewDamage signals, to one receiver, that [Archive.Damage] has grown.
func (a *Archive) NewDamage() <-chan struct{} { return a.damaged }

// Repaired forgets the damage at a place.
func (a *Archive) Repaired(site Site) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.damage, site)
}

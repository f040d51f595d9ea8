package archive

import (
	"database/sql"
	"errors"
)

// ErrNoListener says that the archive has no listener of a name or ID.
var ErrNoListener = errors.New("there is no such listener")

// Listener is the part of a durable listener that changes.
type Listener struct {
	ID int64 // never reused, unlike the name
	// Epoch rises whenever the owner changes, and whenever anyone else moves the checkpoint.
	Epoch   int64
	Owner   string // a [Server]'s ID, or ""
	Started bool
	// Replaying says that parked entries are to be delivered again.
	Replaying bool
	At        Checkpoint
	// Tries are those of the batch that follows the checkpoint.
	Tries Tries
}

const listenerColumns = `id, epoch, owner, started, checkpoint, returned, failures, retry_at,
	EXISTS (SELECT 1 FROM listener_parked WHERE listener = listeners.id AND replaying)`

func (l *Listener) columns() []any {
	return []any{&l.ID, &l.Epoch, &l.Owner, &l.Started, &l.At, &l.Tries.Returns, &l.Tries.Failures, (*unixMilli)(&l.Tries.RetryAt), &l.Replaying}
}

func scanListener(row *sql.Row, columns ...any) error {
	if ok, err := found(row.Scan(columns...)); ok || err != nil {
		return err
	}
	return ErrNoListener
}

// Listener returns the listener with an ID.
func (tx *Tx) Listener(id int64) (l Listener, err error) {
	err = scanListener(tx.queryRow("SELECT "+listenerColumns+" FROM listeners WHERE id = ?", id), l.columns()...)
	return l, err
}

// EachListener visits every listener, and says whether its owner's lease has run out.
func (tx *Tx) EachListener(visit func(l Listener, orphan bool)) error {
	return tx.each(func(rows *sql.Rows) error {
		var l Listener
		var orphan bool
		err := rows.Scan(append(l.columns(), &orphan)...)
		if err == nil {
			visit(l, orphan)
		}
		return err
	}, "SELECT "+listenerColumns+", "+tx.orphaned()+" FROM listeners")
}

// ListenerID returns the ID of the listener with a name.
func (tx *Tx) ListenerID(name string) (id int64, err error) {
	err = scanListener(tx.queryRow("SELECT listener FROM listener_definitions WHERE name = ?", name), &id)
	return id, err
}

// ListenerDefinition returns the text that a listener was added with.
func (tx *Tx) ListenerDefinition(id int64) (text []byte, err error) {
	err = scanListener(tx.queryRow("SELECT definition FROM listener_definitions WHERE listener = ?", id), &text)
	return text, err
}

// ListenerCounts returns how many batches of a listener came back, how many of its entries
// are parked, and how many of its streams are held.
func (tx *Tx) ListenerCounts(id int64) (redeliveries int64, parked, held int, err error) {
	err = scanListener(tx.queryRow(`SELECT redeliveries,
		(SELECT COUNT(*) FROM listener_parked WHERE listener = listeners.id),
		(SELECT COUNT(*) FROM listener_marks WHERE listener = listeners.id AND held)
		FROM listeners WHERE id = ?`, id), &redeliveries, &parked, &held)
	return redeliveries, parked, held, err
}

// ListenerNames returns, in order, up to limit of the names that follow one.
func (tx *Tx) ListenerNames(after string, limit int) ([]string, error) {
	return collect(tx, oneColumn[string], "SELECT name FROM listener_definitions WHERE name > ? ORDER BY name LIMIT ?", after, limit)
}

// CountListeners returns how many listeners there are.
func (tx *Tx) CountListeners() (count int, err error) {
	err = tx.queryRow("SELECT COUNT(*) FROM listeners").Scan(&count)
	return count, err
}

// AddListener stores a started listener without an owner. The transaction must have called
// [Tx.Lock] before it chose the checkpoint, or retention may pass that meanwhile.
func (tx *Tx) AddListener(id int64, name string, definition []byte, at Checkpoint) error {
	if _, err := tx.exec("INSERT INTO listener_definitions VALUES (?, ?, ?)", id, name, string(definition)); err != nil {
		return err
	}
	_, err := tx.exec("INSERT INTO listeners VALUES (?, TRUE, '', 1, ?, ?, 0, 0, 0, 0)", id, at, at.Keep)
	return err
}

// StartListener lets a listener deliver.
func (tx *Tx) StartListener(id int64) error {
	return tx.execEach(id, "UPDATE listeners SET started = TRUE WHERE id = ?")
}

// StopListener ends a listener's deliveries.
func (tx *Tx) StopListener(id int64) error {
	return tx.execEach(id, "UPDATE listeners SET started = FALSE WHERE id = ?")
}

const (
	deleteMarks  = "DELETE FROM listener_marks WHERE listener = ?"
	deleteParked = "DELETE FROM listener_parked WHERE listener = ?"
)

// ResetListener begins a new epoch at a checkpoint, with no marks, tries or parked entries.
// It needs [Tx.Lock] as [Tx.AddListener] does.
func (tx *Tx) ResetListener(id int64, at Checkpoint) error {
	_, err := tx.exec(`UPDATE listeners SET epoch = epoch + 1, checkpoint = ?, keep = ?,
		returned = 0, failures = 0, retry_at = 0, redeliveries = 0 WHERE id = ?`, at, at.Keep, id)
	if err != nil {
		return err
	}
	return tx.execEach(id, deleteMarks, deleteParked)
}

// DeleteListener removes all that is stored of a listener.
func (tx *Tx) DeleteListener(id int64) error {
	return tx.execEach(id, "DELETE FROM listeners WHERE id = ?", "DELETE FROM listener_definitions WHERE listener = ?", deleteMarks, deleteParked)
}

func (tx *Tx) execEach(id int64, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.exec(statement, id); err != nil {
			return err
		}
	}
	return nil
}

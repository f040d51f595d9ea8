package archive

import (
	"database/sql"
	"errors"
	"math/rand/v2"
)

// ErrNoListener says that the archive has no listener of a name or ID.
var ErrNoListener = errors.New("there is no such listener")

func scanListener(row *sql.Row, columns ...any) error {
	if ok, err := found(row.Scan(columns...)); ok || err != nil {
		return err
	}
	return ErrNoListener
}

// ListenerID returns the ID of the listener with a name. Unlike the name, it is never reused.
func (tx *Tx) ListenerID(name string) (id int64, err error) {
	err = scanListener(tx.queryRow("SELECT listener FROM listener_definitions WHERE name = ?", name), &id)
	return id, err
}

// ListenerDefinition returns a listener's definition, and the revision that it is.
func (tx *Tx) ListenerDefinition(id int64) (text []byte, revision int64, err error) {
	err = scanListener(tx.queryRow(`SELECT definition, revision FROM listener_definitions JOIN listeners USING (listener)
		WHERE listener = ? AND part = 0`, id), &text, &revision)
	return text, revision, err
}

// ListenerCounts returns how many batches of a listener came back, how many of its entries
// are parked, and how many of its streams are held.
func (tx *Tx) ListenerCounts(id int64) (redeliveries int64, parked, held int, err error) {
	err = tx.queryRow(`SELECT (SELECT COALESCE(SUM(redeliveries), 0) FROM listeners WHERE listener = ?),
		(SELECT COUNT(*) FROM listener_parked WHERE listener = ?),
		(SELECT COUNT(*) FROM listener_marks WHERE listener IN `+partitionsOf+` AND held)`, id, id, id).Scan(&redeliveries, &parked, &held)
	return redeliveries, parked, held, err
}

// ListenerNames returns, in order, up to limit of the names that have a prefix and follow one.
func (tx *Tx) ListenerNames(prefix, after string, limit int) ([]string, error) {
	return collect(tx, oneColumn[string], "SELECT name FROM listener_definitions WHERE name > ? AND name BETWEEN ? AND ? ORDER BY name LIMIT ?",
		after, prefix, prefix+"~", limit)
}

// ListenersBehind returns the names of up to limit listeners, first those that keep the oldest blocks.
func (tx *Tx) ListenersBehind(limit int) ([]string, error) {
	return collect(tx, oneColumn[string], `SELECT name FROM listener_definitions JOIN listeners USING (listener)
		GROUP BY name ORDER BY MIN(keep), name LIMIT ?`, limit)
}

// RetentionHolder returns the listener for which the most is kept, and the position after
// which that is. It returns "" if every listener is past the newest block.
func (tx *Tx) RetentionHolder() (name string, keep uint64, err error) {
	_, err = found(tx.queryRow(`SELECT name, keep FROM listener_definitions JOIN listeners USING (listener)
		WHERE keep < (SELECT tip FROM state) ORDER BY keep, name LIMIT 1`).Scan(&name, &keep))
	return name, keep, err
}

// CountListeners returns how many listeners there are.
func (tx *Tx) CountListeners() (count int, err error) {
	err = tx.queryRow("SELECT COUNT(*) FROM listener_definitions").Scan(&count)
	return count, err
}

// AddListener stores a started listener without an owner, with a partition at each checkpoint. The
// transaction must have called [Tx.Lock] before it chose those, or retention may pass them meanwhile.
func (tx *Tx) AddListener(id int64, name string, definition []byte, at ...Checkpoint) error {
	if _, err := tx.exec("INSERT INTO listener_definitions (listener, name, definition) VALUES (?, ?, ?)", id, name, string(definition)); err != nil {
		return err
	}
	return tx.placePartitions(Partition{Listener: id, Started: true, Revision: 1}, at)
}

// placePartitions puts a listener's partitions at checkpoints. Any that is new is like the model.
func (tx *Tx) placePartitions(model Partition, at []Checkpoint) error {
	for index, checkpoint := range at {
		_, err := tx.exec(`INSERT INTO listeners (id, listener, part, revision, started, checkpoint, keep, owner, epoch, returned, failures, retry_at, redeliveries)
			VALUES (?, ?, ?, ?, ?, ?, ?, '', 1, 0, 0, 0, 0)
			ON CONFLICT (listener, part) DO UPDATE SET checkpoint = excluded.checkpoint, keep = excluded.keep, returned = 0, redeliveries = 0, problem = ''`,
			rand.Int64(), model.Listener, index, model.Revision, model.Started, checkpoint, checkpoint.Keep)
		if err != nil {
			return err
		}
	}
	return nil
}

// StartListener lets a listener deliver, or ends its deliveries. Like all the changes that
// follow, it needs [Tx.LockPartitions] first.
func (tx *Tx) StartListener(id int64, started bool) error {
	_, err := tx.exec("UPDATE listeners SET started = ? WHERE listener = ?", started, id)
	return err
}

// ReviseListener replaces a definition. Each partition begins a new epoch, with its failures forgiven.
func (tx *Tx) ReviseListener(id int64, definition []byte) error {
	if _, err := tx.exec("UPDATE listener_definitions SET definition = ? WHERE listener = ?", string(definition), id); err != nil {
		return err
	}
	return tx.execEach(id, "UPDATE listeners SET revision = revision + 1, epoch = epoch + 1, failures = 0, retry_at = 0, last_error = '' WHERE listener = ?")
}

const (
	partitionsOf = "(SELECT id FROM listeners WHERE listener = ?)"
	deleteMarks  = "DELETE FROM listener_marks WHERE listener IN " + partitionsOf
	deleteParked = "DELETE FROM listener_parked WHERE listener = ?"
)

// ResetListener leaves a listener with a partition at each checkpoint, and with no marks or
// parked entries. It follows [Tx.ReviseListener], and needs [Tx.Lock] as [Tx.AddListener] does.
func (tx *Tx) ResetListener(id int64, at []Checkpoint) error {
	partitions, err := tx.Partitions(id)
	if err != nil {
		return err
	}
	if err := tx.execEach(id, deleteMarks, deleteParked); err != nil {
		return err
	}
	if _, err := tx.exec("DELETE FROM listeners WHERE listener = ? AND part >= ?", id, len(at)); err != nil {
		return err
	}
	return tx.placePartitions(partitions[0], at)
}

// DeleteListener removes all that is stored of a listener.
func (tx *Tx) DeleteListener(id int64) error {
	return tx.execEach(id, deleteMarks, deleteParked, "DELETE FROM listeners WHERE listener = ?", "DELETE FROM listener_definitions WHERE listener = ?")
}

func (tx *Tx) execEach(id int64, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.exec(statement, id); err != nil {
			return err
		}
	}
	return nil
}

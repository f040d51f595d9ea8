package listeners

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// errFenced says that the listener was reset, deleted or taken over since it was read.
var errFenced = errors.New("the listener has a newer epoch")

// row is a listener's changing state.
type row struct {
	id int64 // never reused, unlike the name
	// epoch rises whenever the owner changes, and whenever anyone else moves the checkpoint.
	epoch     int64
	owner     string // a server's ID, or ""
	started   bool
	replaying bool
	at        checkpoint
	tries     tries
}

const rowColumns = `id, epoch, owner, started, checkpoint, returned, failures, retry_at,
	EXISTS (SELECT 1 FROM listener_parked WHERE listener = listeners.id AND replaying)`

func (r *row) scan(scan func(...any) error, more ...any) error {
	return scan(append([]any{&r.id, &r.epoch, &r.owner, &r.started, &r.at, &r.tries.returns, &r.tries.failures, &r.tries.retryAt, &r.replaying}, more...)...)
}

func isNoRows(err error) bool { return errors.Is(err, sql.ErrNoRows) }

func readRow(tx *archive.Tx, id int64) (r row, err error) {
	err = r.scan(tx.QueryRow("SELECT "+rowColumns+" FROM listeners WHERE id = ?", id).Scan)
	return r, err
}

// find returns a listener's ID and definition.
func find(tx *archive.Tx, name string) (id int64, d *definition, err error) {
	if err := checkName(name); err != nil {
		return 0, nil, err
	}
	if id, d, err = readDefinition(tx, "name", name); isNoRows(err) {
		err = refuse(listener.ErrNotFound, "there is no listener named %q", name)
	}
	return id, d, err
}

func readDefinition(tx *archive.Tx, column string, key any) (id int64, d *definition, err error) {
	var text []byte
	if err := tx.QueryRow("SELECT listener, definition FROM listener_definitions WHERE "+column+" = ?", key).Scan(&id, &text); err != nil {
		return 0, nil, err
	}
	var stored listener.Definition
	if err = json.Unmarshal(text, &stored); err == nil {
		d, err = compile(stored)
	}
	if err != nil { // not wrapped: it is no fault of the request
		return 0, nil, fmt.Errorf("the definition of listener %v is damaged: %s", key, err.Error())
	}
	return id, d, nil
}

func readMarks(tx *archive.Tx, id int64) (map[string]mark, error) {
	marks := map[string]mark{}
	return marks, tx.Each(func(rows *sql.Rows) error {
		var stream string
		var m mark
		err := rows.Scan(&stream, &m.through, &m.held, &m.lacks)
		marks[stream] = m
		return err
	}, "SELECT stream, through, held, lacks FROM listener_marks WHERE listener = ?", id)
}

// retentionHold keeps all that any listener, started or not, has yet to deliver. It also
// keeps the block before, whose time tells the cells in a hole from older ones.
func retentionHold(tx *archive.Tx) (uint64, error) {
	var keep sql.Null[uint64]
	if err := tx.QueryRow("SELECT MIN(keep) FROM listeners").Scan(&keep); err != nil || keep.Valid {
		return max(keep.V, 1) - 1, err
	}
	return archive.NoHold, nil
}

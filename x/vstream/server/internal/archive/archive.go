// Package archive keeps the chain's stream history, and the durable listeners, in SQLite or
// PostgreSQL. No other package has SQL.
//
// Its order is the journal's sequence, called a position, since heights repeat after a
// restart from an export. A [Block] is either held whole or lies in a missing [Range].
// A stream's cells from a missing range may still be held on their own; what a stream
// lacks is a [Gap]. On a chain with a log, a [Prover] makes paths from the archive's tree.
//
// Everything is read and written in a [Tx]. Writes are idempotent, and refuse history
// that contradicts what is held, so any number of processes may share one archive. Reads
// check what they return, and end in a [Damage] where it is not what was written.
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/bytecache"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// ErrConflict marks history that contradicts what the archive holds.
var ErrConflict = errors.New("the archive holds another history")

// Archive is an open database. It is safe for concurrent use.
type Archive struct {
	name     string
	postgres *pgx.ConnConfig // nil on SQLite
	lanes    [laneCount]connections
	writers  *sql.DB // those of the usual lane
	ack      atomic.Pointer[sql.Stmt]
	leaves   *bytecache.Cache[types.Digest, [][]types.JournalLeaf] // checked, by their journal cell's digest
	flushes  *bytecache.Cache[uint64, *Block]                      // by position
	logger   *slog.Logger

	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	state   State
	changed chan struct{}
	damage  map[Site]*Damage
	found   int
	damaged chan struct{} // has an element once there is new damage
}

// Open opens the archive at a file's path or a postgres:// URL, creating and migrating
// it as needed.
func Open(ctx context.Context, location string, logger *slog.Logger) (*Archive, error) {
	a := &Archive{logger: logger, changed: make(chan struct{}), leaves: bytecache.New[types.Digest, [][]types.JournalLeaf](leafCacheBytes)}
	a.damage, a.damaged = map[Site]*Damage{}, make(chan struct{}, 1)
	if err := a.connect(location); err != nil {
		return nil, err
	}
	a.flushes = bytecache.New[uint64, *Block](flushCacheBytes)
	background, stop := context.WithCancel(context.Background())
	a.stop = stop
	err := a.checkSessions(ctx)
	if err == nil {
		err = a.migrate(ctx)
	}
	if err == nil {
		err = a.refresh(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the archive %s: %w", a.name, err), a.Close())
	}
	a.tasks.Go(func() { a.poll(background) })
	if a.Postgres() {
		a.tasks.Go(func() { a.listen(background) })
	}
	return a, nil
}

// String names the database, without credentials.
func (a *Archive) String() string { return a.name }

// Postgres reports whether the database is PostgreSQL, and not SQLite.
func (a *Archive) Postgres() bool { return a.postgres != nil }

// Close waits for the transactions under way, and closes the database.
func (a *Archive) Close() error {
	a.stop()
	a.tasks.Wait()
	var err error
	for _, lane := range a.lanes {
		err = errors.Join(err, lane.readers.Close())
	}
	for _, lane := range a.lanes { // last, so that SQLite folds its log into the file
		err = errors.Join(err, lane.writers.Close())
	}
	return err
}

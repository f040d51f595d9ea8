// Package archive keeps the chain's stream history, and the durable listeners, in SQLite or
// PostgreSQL. No other package has SQL.
//
// Its order is the journal's sequence, called a position, since heights repeat after a
// restart from an export. A [Block] is either held whole or lies in a missing [Range].
// A stream's cells from a missing range may still be held on their own; what a stream
// lacks is a [Gap]. On a chain with a log, a [Prover] makes paths from the archive's tree.
//
// Everything is read and written in a [Tx]. Writes are idempotent, and refuse history
// that contradicts what is held, so any number of processes may share one archive.
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/vstream-zone/vstream/x/vstream/server/internal/bytecache"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const maxConnections = 8

var (
	// ErrConflict marks history that contradicts what the archive holds.
	ErrConflict = errors.New("the archive holds another history")
	// ErrDamaged marks rows that this package cannot have written.
	ErrDamaged = errors.New("the archive is damaged")
)

// Archive is an open database. It is safe for concurrent use.
type Archive struct {
	name     string
	postgres *pgx.ConnConfig // nil on SQLite
	readers  *sql.DB
	writers  *sql.DB // on SQLite one connection, so that writers queue and never spin
	ack      atomic.Pointer[sql.Stmt]
	leaves   *bytecache.Cache[types.Digest, [][]types.JournalLeaf] // checked, by their journal cell's digest
	flushes  *bytecache.Cache[uint64, *Block]                      // by position
	logger   *slog.Logger

	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	state   State
	changed chan struct{}
}

// IsPostgres reports whether a location is a PostgreSQL URL, and not a file's path.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// IsURL reports whether a location has a scheme, and so is not a file's path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Open opens the archive at a file's path or a postgres:// URL, creating and migrating
// it as needed.
func Open(ctx context.Context, location string, logger *slog.Logger) (*Archive, error) {
	a := &Archive{logger: logger, changed: make(chan struct{}), leaves: bytecache.New[types.Digest, [][]types.JournalLeaf](leafCacheBytes)}
	connect := a.connectSQLite
	if IsPostgres(location) {
		connect = a.connectPostgres
	}
	if err := connect(location); err != nil {
		return nil, err
	}
	a.flushes = bytecache.New[uint64, *Block](flushCacheBytes)
	background, stop := context.WithCancel(context.Background())
	a.stop = stop
	err := a.migrate(ctx)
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

func (a *Archive) connectSQLite(path string) (err error) {
	if scheme, _, found := strings.Cut(path, "://"); found || path == "" {
		return fmt.Errorf("an archive is a file's path or a postgres:// URL, and %q is neither", scheme)
	}
	if a.name, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(a.name), 0o700); err != nil {
		return fmt.Errorf("cannot create the archive's folder: %w", err)
	}
	dsn := url.URL{Scheme: "file", Path: filepath.ToSlash(a.name), RawQuery: "_pragma=busy_timeout(10000)"}
	if a.readers, err = sql.Open("sqlite", dsn.String()+"&_pragma=query_only(1)&_pragma=cache_size(-8192)"); err != nil {
		return err
	}
	a.readers.SetMaxOpenConns(maxConnections)
	a.readers.SetMaxIdleConns(maxConnections)
	// In WAL mode only synchronous=FULL syncs at every commit.
	a.writers, err = sql.Open("sqlite", dsn.String()+
		"&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-32768)&_pragma=journal_size_limit(67108864)")
	if err != nil {
		return errors.Join(err, a.readers.Close())
	}
	a.writers.SetMaxOpenConns(1)
	return nil
}

func (a *Archive) connectPostgres(location string) error {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return fmt.Errorf("the archive's URL is not valid: %w", err) // pgx leaves out the password
	}
	// A server that is paused in a transaction must not hold up the others for long.
	if _, set := config.RuntimeParams["idle_in_transaction_session_timeout"]; !set {
		config.RuntimeParams["idle_in_transaction_session_timeout"] = "30s"
	}
	a.postgres, a.name = config, fmt.Sprintf("postgres://%s:%d/%s", config.Host, config.Port, config.Database)
	a.readers, a.writers = stdlib.OpenDB(*config), stdlib.OpenDB(*config)
	for _, db := range []*sql.DB{a.readers, a.writers} {
		db.SetMaxOpenConns(maxConnections)
		db.SetMaxIdleConns(maxConnections)
	}
	return nil
}

// String names the database, without credentials.
func (a *Archive) String() string { return a.name }

// Postgres reports whether the database is PostgreSQL, and not SQLite.
func (a *Archive) Postgres() bool { return a.postgres != nil }

// Close waits for the transactions under way, and closes the database.
func (a *Archive) Close() error {
	a.stop()
	a.tasks.Wait()
	return errors.Join(a.readers.Close(), a.writers.Close())
}

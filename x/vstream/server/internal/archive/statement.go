package archive

import (
	"context"
	"database/sql"
	"sync"
)

// Statement is a write that is run often, as a transaction of its own. It spares SQLite
// the parsing, and PostgreSQL two round trips. It is safe for concurrent use.
type Statement struct {
	archive *Archive
	query   string

	mu       sync.Mutex
	prepared *sql.Stmt // closed with the archive
}

// Statement returns a statement, which must not write history. It is prepared when first run.
func (a *Archive) Statement(query string) *Statement {
	return &Statement{archive: a, query: (&Tx{archive: a}).bind(query)}
}

// Exec returns how many rows the statement changed, once that is durable. On SQLite it
// waits its turn among the writers even if ctx ends.
func (s *Statement) Exec(ctx context.Context, args ...any) (int64, error) {
	prepared, err := s.prepare(ctx)
	if err != nil {
		return 0, err
	}
	if !s.archive.Postgres() {
		ctx = context.WithoutCancel(ctx) // as in a transaction, to spare the driver a goroutine
	}
	result, err := prepared.ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *Statement) prepare(ctx context.Context) (_ *sql.Stmt, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prepared == nil {
		s.prepared, err = s.archive.writers.PrepareContext(ctx, s.query)
	}
	return s.prepared, err
}

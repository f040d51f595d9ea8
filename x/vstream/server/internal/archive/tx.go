package archive

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
)

// Tx is a transaction, for one goroutine. Its SQL takes ? for parameters on both
// databases, and has no other question mark.
type Tx struct {
	ctx      context.Context
	sql      *sql.Tx
	archive  *Archive
	prepared map[string]*sql.Stmt

	state     *State // set, and locked, once history is written
	dirty     bool
	openedGap bool
}

// View runs read in a read-only transaction that sees one state throughout.
func (a *Archive) View(ctx context.Context, read func(*Tx) error) error {
	return a.noteDamage(a.view(ctx, read))
}

// view is View for a caller that has yet to decide where any damage lies.
func (a *Archive) view(ctx context.Context, read func(*Tx) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if a.Postgres() {
		options.Isolation = sql.LevelRepeatableRead
	}
	return asDamage(a.transact(ctx, a.lanes[laneOf(ctx)].readers, options, read))
}

// Read is [Archive.View] for a function with a result.
func Read[T any](ctx context.Context, a *Archive, read func(*Tx) (T, error)) (result T, err error) {
	err = a.View(ctx, func(tx *Tx) error {
		result, err = read(tx)
		return err
	})
	return result, err
}

// Update runs write in a transaction, which is durable once Update returns nil. SQLite
// runs one at a time, so never nest them. PostgreSQL runs them at READ COMMITTED.
func (a *Archive) Update(ctx context.Context, write func(*Tx) error) error {
	return a.noteDamage(asDamage(a.transact(ctx, a.lanes[laneOf(ctx)].writers, nil, write)))
}

func (a *Archive) transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	begun, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = begun.Rollback() }() // does nothing after a commit
	tx := &Tx{ctx: a.statementContext(ctx), sql: begun, archive: a}
	if err := work(tx); err != nil {
		return err
	}
	if tx.dirty {
		if err := tx.saveState(); err != nil {
			return err
		}
	}
	if err := begun.Commit(); err != nil {
		return err
	}
	if tx.dirty {
		a.announce(*tx.state)
	}
	return nil
}

// statementContext spares SQLite's driver the goroutine that it starts for each statement
// that can be canceled. Canceling still rolls a transaction back between statements.
func (a *Archive) statementContext(ctx context.Context) context.Context {
	if a.Postgres() {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

// exec runs a statement, and returns how many rows it changed.
func (tx *Tx) exec(query string, args ...any) (int64, error) {
	return rowsAffected(tx.sql.ExecContext(tx.ctx, tx.archive.bind(query), args...))
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (tx *Tx) queryRow(query string, args ...any) *sql.Row {
	return tx.sql.QueryRowContext(tx.ctx, tx.archive.bind(query), args...)
}

// errEnough ends [Tx.each] early, without an error.
var errEnough = errors.New("enough rows")

// each runs a query and calls scan for each row. Scan must not use the transaction.
func (tx *Tx) each(scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := tx.sql.QueryContext(tx.ctx, tx.archive.bind(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect returns a query's rows. Columns says where in a T each column belongs.
func collect[T any](tx *Tx, columns func(*T) []any, query string, args ...any) (all []T, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		all = append(all, *new(T))
		return rows.Scan(columns(&all[len(all)-1])...)
	}, query, args...)
	return all, err
}

func oneColumn[T any](value *T) []any { return []any{value} }

// statement prepares a query once for the transaction.
func (tx *Tx) statement(query string) (*sql.Stmt, error) {
	if stmt, ok := tx.prepared[query]; ok {
		return stmt, nil
	}
	stmt, err := tx.sql.PrepareContext(tx.ctx, tx.archive.bind(query))
	if err != nil {
		return nil, err
	}
	if tx.prepared == nil {
		tx.prepared = map[string]*sql.Stmt{}
	}
	tx.prepared[query] = stmt
	return stmt, nil
}

// insert adds rows of a given width to a table, many in each statement.
func (tx *Tx) insert(into string, width int, values []any) error {
	row := "(?" + strings.Repeat(",?", width-1) + ")"
	for _, rows := range []int{32, 1} {
		for ; len(values) >= rows*width; values = values[rows*width:] {
			stmt, err := tx.statement("INSERT INTO " + into + " VALUES " + row + strings.Repeat(","+row, rows-1))
			if err != nil {
				return err
			}
			if _, err := stmt.ExecContext(tx.ctx, values[:rows*width]...); err != nil {
				return err
			}
		}
	}
	return nil
}

// bind numbers a query's parameters for PostgreSQL.
func (a *Archive) bind(query string) string {
	if !a.Postgres() {
		return query
	}
	var bound strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			bound.WriteString("$" + strconv.Itoa(i))
		}
		bound.WriteString(part)
	}
	return bound.String()
}

// found takes the error of scanning one row, and reports whether there was one.
func found(err error) (bool, error) {
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// AllowPauses lets the transaction wait on a file or a node for as long as that takes.
func (tx *Tx) AllowPauses() (err error) {
	if tx.archive.Postgres() {
		_, err = tx.exec("SET LOCAL idle_in_transaction_session_timeout = 0")
	}
	return err
}

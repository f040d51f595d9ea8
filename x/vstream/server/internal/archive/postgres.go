package archive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

func (a *Archive) connectPostgres(location string) error {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		// Its words quote the URL, and miss a password that is in the wrong place.
		return errors.New("the archive's URL is not valid; write postgres://USER@HOST:PORT/DATABASE?sslmode=MODE, and put a password in PGPASSWORD")
	}
	// A pooler refuses these at the start of a connection, so they are set after it. The
	// time-out keeps a server that is paused in a transaction from holding up the others.
	settings := map[string]string{"idle_in_transaction_session_timeout": "30s", "search_path": ""}
	for name := range settings {
		if value, given := config.RuntimeParams[name]; given {
			settings[name] = value
			delete(config.RuntimeParams, name)
		}
	}
	configure := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) (err error) {
		for name, value := range settings {
			if err == nil && value != "" {
				_, err = conn.Exec(ctx, "SELECT set_config($1, $2, FALSE)", pgx.QueryExecModeSimpleProtocol, name, value)
			}
		}
		return err
	})
	a.postgres, a.name = config, fmt.Sprintf("postgres://%s:%d/%s", config.Host, config.Port, config.Database)
	a.writers = limited(stdlib.OpenDB(*config, configure), laneWidths[Usual].writers)
	for lane, width := range laneWidths {
		a.lanes[lane] = connections{limited(stdlib.OpenDB(*config, configure), width.readers), a.writers}
		if Lane(lane) != Usual && width.writers > 0 {
			a.lanes[lane].writers = limited(stdlib.OpenDB(*config, configure), width.writers)
		}
	}
	return nil
}

var errSharedSessions = errors.New("a pooler shares its sessions between connections, as PgBouncer does with pool_mode = transaction, " +
	"which breaks prepared statements and notifications; set pool_mode = session, or connect to PostgreSQL itself")

// checkSessions makes sure that each connection keeps a session of its own. Two take
// turns in a transaction, so that a pooler must hand on or change a session.
func (a *Archive) checkSessions(ctx context.Context) error {
	if !a.Postgres() {
		return nil
	}
	var conns [2]*pgx.Conn
	for i := range conns {
		conn, err := pgx.ConnectConfig(ctx, a.postgres)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		conns[i] = conn
	}
	var sessions [2]int
	for _, step := range []struct {
		conn      int
		statement string
	}{{0, ""}, {1, "BEGIN"}, {0, ""}, {1, "ROLLBACK"}, {0, "BEGIN"}, {1, ""}, {0, "ROLLBACK"}} {
		conn, session := conns[step.conn], 0
		if step.statement != "" {
			if _, err := conn.Exec(ctx, step.statement); err != nil {
				return err
			}
		}
		if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&session); err != nil {
			return err
		}
		if own := sessions[step.conn]; own != 0 && own != session || session == sessions[1-step.conn] {
			return errSharedSessions
		}
		sessions[step.conn] = session
	}
	return nil
}

// createNamespace creates the PostgreSQL schema that the search path names, if it names
// one that does not exist.
func (tx *Tx) createNamespace() error {
	var path string
	var exists bool
	if err := tx.queryRow("SELECT current_setting('search_path'), current_schema() IS NOT NULL").Scan(&path, &exists); err != nil || exists {
		return err
	}
	var name string
	err := tx.queryRow("SELECT quote_ident((parse_ident(?))[1])", strings.Split(path, ",")[0]).Scan(&name)
	if err == nil {
		_, err = tx.exec("CREATE SCHEMA " + name)
	}
	return err
}

func postgresCode(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

func explainClash(err error) error {
	const duplicateTable = "42P07"
	if postgresCode(err) == duplicateTable {
		return fmt.Errorf("%w; to give the archive a schema of its own, add ?search_path=vstream to its URL", err)
	}
	return err
}

// corruptRelation reports whether PostgreSQL found a table or an index malformed.
func corruptRelation(err error) bool {
	code := postgresCode(err)
	return code == "XX001" || code == "XX002"
}

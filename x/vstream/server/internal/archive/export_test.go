package archive

import (
	"fmt"
	"slices"
	"strings"
)

// Exec lets tests write what the archive never would.
func (tx *Tx) Exec(query string, args ...any) (int64, error) { return tx.exec(query, args...) }

// Rows returns every row of every table, with booleans as SQLite has them.
func (tx *Tx) Rows() (map[string][]string, error) {
	all := map[string][]string{}
	for _, table := range tables() {
		rows, err := tx.sql.QueryContext(tx.ctx, "SELECT * FROM "+table)
		if err == nil {
			err = eachRow(rows, func(row []any) error {
				all[table] = append(all[table], strings.NewReplacer("true", "1", "false", "0").Replace(fmt.Sprintln(row...)))
				return nil
			})
		}
		if slices.Sort(all[table]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Column returns the one column of a query.
func (tx *Tx) Column(query string) ([]string, error) { return collect(tx, oneColumn[string], query) }

// Tables are those that a backup copies.
var Tables = tables

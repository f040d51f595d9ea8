package archive

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"modernc.org/sqlite"
)

// connectionText matches what is meant for a database server, and may hold a password.
var connectionText = regexp.MustCompile(`(?i)://|(^|[\s/;?&'"])(host|hostaddr|dbname|database|server|service|password|pwd)\s*=|(^|/)postgres(ql)?:|:.*@`)

// IsPostgres reports whether a location is a PostgreSQL URL, and not a file's path.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// CheckLocation refuses what is neither a path nor a PostgreSQL URL, without repeating it.
func CheckLocation(location string) error {
	if IsPostgres(location) || location != "" && !connectionText.MatchString(location) {
		return nil
	}
	if _, err := os.Stat(location); err == nil && !strings.Contains(strings.ToLower(location), "password") {
		return nil
	}
	return errors.New("an archive is a file's path or a URL such as postgres://USER@HOST/DATABASE, and this is neither; a password can go in PGPASSWORD")
}

func (a *Archive) connect(location string) error {
	if err := CheckLocation(location); err != nil {
		return err
	}
	if IsPostgres(location) {
		return a.connectPostgres(location)
	}
	return a.connectSQLite(location)
}

func (a *Archive) connectSQLite(path string) (err error) {
	if a.name, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(a.name), 0o700); err != nil {
		return fmt.Errorf("cannot create the archive's folder: %w", err)
	}
	// In WAL mode only synchronous=FULL syncs at every commit, and on macOS only fullfsync reaches the disk.
	a.writers, err = openSQLite(a.name, 1, "_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"+
		"&_pragma=cache_size(-32768)&_pragma=journal_size_limit(67108864)") // one connection, so that writers queue and never spin
	for lane := 0; lane < len(a.lanes) && err == nil; lane++ {
		a.lanes[lane].writers = a.writers
		a.lanes[lane].readers, err = openSQLite(a.name, 2*laneWidths[lane].readers, "_pragma=query_only(1)&_pragma=cache_size(-4096)")
	}
	return err
}

// openSQLite takes an absolute path, and touches nothing until the first use.
func openSQLite(path string, connections int, options string) (*sql.DB, error) {
	dsn := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "_pragma=busy_timeout(10000)&" + options}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	return limited(db, connections), nil
}

// corruptFile reports whether SQLite found its own pages or indexes malformed.
func corruptFile(err error) bool {
	const corrupt = 11 // the low byte of every extended code for it
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == corrupt
}

package archive

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vstream-zone/vstream/x/internal/retry"
)

const (
	// pollInterval bounds the delay of a wake-up that was lost, or that SQLite cannot send to another process.
	pollInterval  = time.Second
	notifyChannel = "vstream_archive"
)

// State says how far the archive is. Its zero value is an empty archive's.
type State struct {
	ChainID string
	// Height is the height through which every block is held or known to be missing. It
	// advances over empty blocks too, and falls when the chain restarts from an export.
	Height int64
	// Position is the journal's sequence as of Height.
	Position uint64
	// Boundary is the journal's first sequence on the present chain, or 0 if no restart
	// from an export is known. Heights select only blocks from there on.
	Boundary uint64
	// Pruned is the position through which retention has removed blocks, and
	// PrunedHeight is the height of the last of them.
	Pruned       uint64
	PrunedHeight int64
	// PrunedTime, in Unix nanoseconds, is no earlier than any of those blocks.
	PrunedTime int64
	// Trimmed is the position through which retention has removed some streams' cells from blocks.
	Trimmed uint64
	// Repairs counts the times that the whole archive was repaired.
	Repairs uint64
	// Holes counts the times that history was passed over, and Searched is what it was
	// when backfill last began a search that has ended. Until they meet, more may come soon.
	Holes, Searched uint64
	// Backfills rises whenever something other than the newest blocks is added.
	Backfills uint64
	// LogFirst is the journal entry that is the log's first leaf, or 0 if no log is known.
	// The tree has the leaves of all cells through Hashed, and of those that come now.
	LogFirst, Hashed uint64
	// Revision rises with every change.
	Revision uint64
}

// Hashing reports whether the tree lacks the leaves of some cells that are held.
func (s State) Hashing() bool { return s.LogFirst > 0 && s.Hashed < s.Position }

// recentPositions is how far behind a reader may be, and still count as live.
const recentPositions = 8

// Recent reports whether a position is among the newest.
func (s State) Recent(position uint64) bool { return position+recentPositions >= s.Position }

// ReachesLog reports whether the archive goes as far as the log of some size.
func (s State) ReachesLog(size uint64) bool {
	return s.LogFirst > 0 && s.Position+1 >= s.LogFirst && size <= s.Position+1-s.LogFirst
}

// Watch returns the newest state without asking the database, and a channel that is
// closed once there is a newer one, whichever process made it.
func (a *Archive) Watch() (State, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state, a.changed
}

// State is [Archive.Watch] without the channel.
func (a *Archive) State() State {
	state, _ := a.Watch()
	return state
}

func (a *Archive) announce(state State) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if state.Revision > a.state.Revision {
		if state.Repairs > a.state.Repairs { // whatever is left shows again at the next read
			clear(a.damage)
		}
		close(a.changed)
		a.state, a.changed = state, make(chan struct{})
	}
}

func (a *Archive) refresh(ctx context.Context) error {
	state, err := Read(InLane(ctx, Ingest), a, (*Tx).State)
	if err == nil {
		a.announce(state)
	}
	return err
}

func (a *Archive) poll(ctx context.Context) {
	for retry.Sleep(ctx, pollInterval) == nil {
		_ = a.refresh(ctx) // whoever needs the database reports that it is away
	}
}

// listen hears of other servers' commits at once.
func (a *Archive) listen(ctx context.Context) {
	for ok := true; ok; ok = retry.Sleep(ctx, pollInterval) == nil {
		conn, err := pgx.ConnectConfig(ctx, a.postgres)
		if err != nil {
			continue
		}
		for _, err = conn.Exec(ctx, "LISTEN "+notifyChannel); err == nil; _, err = conn.WaitForNotification(ctx) {
			_ = a.refresh(ctx)
		}
		if ctx.Err() == nil {
			a.logger.Warn("lost the archive's notifications, and will listen again", "error", err)
		}
		_ = conn.Close(ctx)
	}
}

// State returns the state that the transaction sees.
func (tx *Tx) State() (State, error) {
	if tx.state != nil {
		return *tx.state, nil
	}
	return tx.readState("")
}

func (tx *Tx) readState(suffix string) (s State, err error) {
	err = tx.queryRow("SELECT chain_id, height, tip, boundary, pruned, pruned_height, pruned_time, trimmed, repairs, holes, searched, backfills, log_first, hashed, revision FROM state"+suffix).
		Scan(&s.ChainID, &s.Height, &s.Position, &s.Boundary, &s.Pruned, &s.PrunedHeight, &s.PrunedTime, &s.Trimmed, &s.Repairs, &s.Holes, &s.Searched, &s.Backfills, &s.LogFirst, &s.Hashed, &s.Revision)
	return s, err
}

// Lock makes this the only transaction that writes history or prunes it, until it ends.
func (tx *Tx) Lock() error {
	if tx.state != nil {
		return nil
	}
	var suffix string
	if tx.archive.Postgres() {
		suffix = " FOR UPDATE"
	}
	state, err := tx.readState(suffix)
	if err == nil {
		tx.state = &state
	}
	return err
}

func (tx *Tx) saveState() error {
	s := tx.state
	s.Revision++
	_, err := tx.exec("UPDATE state SET chain_id = ?, height = ?, tip = ?, boundary = ?, pruned = ?, pruned_height = ?, pruned_time = ?, trimmed = ?, repairs = ?, holes = ?, searched = ?, backfills = ?, log_first = ?, hashed = ?, revision = ?",
		s.ChainID, s.Height, s.Position, s.Boundary, s.Pruned, s.PrunedHeight, s.PrunedTime, s.Trimmed, s.Repairs, s.Holes, s.Searched, s.Backfills, s.LogFirst, s.Hashed, s.Revision)
	if err == nil && tx.archive.Postgres() {
		_, err = tx.exec("NOTIFY " + notifyChannel)
	}
	return err
}

package listeners_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

func testTwoServers(t *testing.T, s *server) {
	other := newServer(t, s.location)
	s.publish(flush{"a/x": {"1", "2", "3"}})
	s.create(0, listener.Options{BatchSize: 1})
	owner := s.subscribe()
	batch := owner.expect(1, "1")
	standby := other.subscribe()
	s.await(func(status listener.Status) bool { return status.Subscribers == 2 })
	owner.ack(batch)
	batch = owner.expect(1, "2")

	_, err := other.Reset(t.Context(), "l", 0)
	require.NoError(t, err)
	require.ErrorIs(t, owner.answer("ack", batch), listener.ErrStale)
	owner.ack(owner.expect(1, "1"))
	owner.expect(1, "2")
	s.stop()
	standby.ack(standby.expect(2, "2"))
	standby.take("3")
}

// testFence has an owner that never looks at the database unasked, so only the write of
// its checkpoint can tell it that it was replaced.
func testFence(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1", "2", "3", "4"}})
	s.create(0, listener.Options{BatchSize: 1, AckTimeout: listener.Duration(time.Hour)})
	paused := &server{t: t, location: s.location, config: listeners.Config{Interval: time.Hour, Lease: time.Hour}}
	paused.start()
	old := paused.subscribe()
	stale, heir := old.expect(1, "1"), s.subscribe()

	s.update(func(tx *archive.Tx) error {
		partitions, err := tx.AllPartitions()
		require.NoError(t, err)
		return tx.RenewLease(archive.Server{ID: partitions[0].Owner}, nil) // for no time
	})
	heir.take("1 2 3")
	require.ErrorIs(t, old.answer("ack", stale), listener.ErrStale)
	paused.stop()
	s.restart()
	require.Equal(t, "4", values(s.subscribe().next()))
}

// testStopDuringARead stops a server while its worker is confirming an epoch.
func testStopDuringARead(t *testing.T, s *server) {
	s.config.Interval = time.Hour // so that only the worker reads the listener
	s.restart()
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{BatchSize: 1, Window: 2, AckTimeout: listener.Duration(time.Hour)})
	s.subscribe().expect(1, "1")

	db, err := sql.Open("pgx", s.location)
	require.NoError(t, err)
	defer db.Close()
	lock, err := db.Begin()
	require.NoError(t, err)
	_, err = lock.Exec("LOCK TABLE listeners")
	require.NoError(t, err)
	time.Sleep(150 * time.Millisecond) // The last confirmation is now too old for another batch.
	s.publish(flush{"a/x": {"2"}})
	require.Eventually(t, func() (waiting bool) {
		const query = "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'listeners'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
		return db.QueryRow(query).Scan(&waiting) == nil && waiting
	}, patience, time.Millisecond)

	time.AfterFunc(100*time.Millisecond, func() { _ = lock.Rollback() })
	s.restart()
	s.subscribe().expect(2, "1")
}

func testSilentSubscribers(t *testing.T, s *server) {
	other := newServer(t, s.location)
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{AckTimeout: listener.Duration(500 * time.Millisecond)})
	s.subscribe().expect(1, "1")
	batch := other.subscribe().next()
	require.Equal(t, "1", values(batch))
	require.Greater(t, batch.Delivery, 1)
}

// owners returns the servers that own partitions.
func (s *server) owners() map[string]bool {
	partitions, _ := archive.Read(s.t.Context(), s.archive, (*archive.Tx).AllPartitions)
	owners := map[string]bool{}
	for _, p := range partitions {
		owners[p.Owner] = true
	}
	delete(owners, "")
	return owners
}

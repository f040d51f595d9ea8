package listeners_test

import (
	"bytes"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

type logBuffer struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) has(text string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return strings.Contains(l.text.String(), text)
}

// metrics returns each value by its name, and its listener's if it has one.
func (s *server) metrics(secret string) map[string]float64 {
	families, err := s.engine.Metrics(access.NewKeeper(s.archive, token).MaySeeAll(s.t.Context(), secret)).Gather()
	require.NoError(s.t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "vstream_listener_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return values
}

func testMetricsAndRetention(t *testing.T, s *server) {
	log := new(logBuffer)
	s.config.MaxMetrics, s.config.Retention, s.config.Logger = 2, time.Nanosecond, slog.New(slog.NewTextHandler(log, nil))
	s.restart()
	s.publish(flush{"a/x": {"1"}})
	s.publish(flush{"a/x": {"2"}})
	s.publish(flush{"a/x": {"3"}})
	for _, name := range []string{"a", "b"} {
		_, err := s.Create(t.Context(), listener.Definition{Name: name, Filters: prefix("a/"), FromNext: true})
		require.NoError(t, err)
	}
	s.create(0, listener.Options{BatchSize: 1, MaxDeliveries: 1})
	p := s.subscribe()
	p.nack(p.expect(1, "1"))
	oldest := p.expect(1, "2").Entries[0].Time

	status := s.await(func(status listener.Status) bool { return status.HoldsRetention })
	require.Equal(t, oldest, status.OldestUnacked)
	require.Eventually(t, func() bool { return log.has(`holds retention back; consume, reset or delete it" listener=l `) }, patience, 10*time.Millisecond)
	require.False(t, log.has("listener=a"))
	require.NoError(t, s.archive.View(t.Context(), func(tx *archive.Tx) error {
		holder, keep, err := tx.RetentionHolder()
		require.Equal(t, []any{"l", uint64(1)}, []any{holder, keep})
		return err
	}))
	least, values := time.Since(oldest).Seconds(), s.metrics("")
	require.GreaterOrEqual(t, values["oldest_unacked_seconds l"], least)
	require.LessOrEqual(t, values["oldest_unacked_seconds l"], time.Since(oldest).Seconds())
	delete(values, "oldest_unacked_seconds l")
	require.Equal(t, map[string]float64{
		"vstream_listeners": 3,
		"lag_blocks l":      2, "redeliveries_total l": 1, "parked_entries l": 1, "subscribers l": 1, "holds_retention l": 1,
		"lag_blocks a": 0, "redeliveries_total a": 0, "parked_entries a": 0, "subscribers a": 0, "holds_retention a": 0, "oldest_unacked_seconds a": 0,
	}, values)

	for _, secret := range []string{s.newToken(listener.Token{Name: "team", Role: listener.RoleManage, Listeners: "a"}), ""} {
		require.Equal(t, map[string]float64{"vstream_listeners": 3}, s.metrics(secret))
	}
	require.Contains(t, s.metrics(token), "lag_blocks l")
}

func TestTheCheckpointDoesNotFallAfterEmptyBlocks(t *testing.T) {
	t.Parallel()
	s := newServer(t, dbtest.SQLite(t))
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{})
	s.subscribe().take("1")
	s.Height = 5 // the blocks since then were empty
	s.publish(flush{"a/x": {"2"}})
	require.EqualValues(t, 5, s.status().Checkpoint)
	require.EqualValues(t, 1, s.status().Lag)
}

func TestDamageIsNeitherDeliveredNorSkipped(t *testing.T) {
	t.Parallel()
	location := dbtest.SQLite(t)
	s := newServer(t, location)
	s.publish(flush{"a/x": {"sound"}})
	s.publish(flush{"a/x": {"later"}})
	db, err := sql.Open("sqlite", "file:"+location+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer db.Close()
	var cell []byte
	require.NoError(t, db.QueryRow("SELECT cell FROM cells WHERE stream = 'a/x' AND sequence = 1").Scan(&cell))
	store := func(value string) {
		_, err := db.Exec("UPDATE cells SET cell = ? WHERE stream = 'a/x' AND sequence = 1", bytes.Replace(cell, []byte("sound"), []byte(value), 1))
		require.NoError(t, err)
	}
	awaitProblem := func(has bool) {
		status := s.await(func(status listener.Status) bool { return strings.Contains(status.Problem, "damaged") == has })
		require.Zero(t, status.Checkpoint)
	}

	store("wrong")
	s.create(0, listener.Options{})
	awaitProblem(true) // even with no subscriber
	store("sound")
	awaitProblem(false)

	store("wrong")
	p := s.subscribe()
	awaitProblem(true)
	p.quiet()
	store("sound")
	p.take("sound later")
	require.Empty(t, s.await(caughtUp).Problem)
}

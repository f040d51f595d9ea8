package listeners_test

import (
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

// The ack of a stream that catches up moves only its mark. Here it is stored after a skip
// has found the entry, and before the skip can write.
func TestASkipDoesNotParkWhatWasJustAcknowledged(t *testing.T) {
	s := newServer(t, dbtest.SQLite(t))
	hole := s.withHole()
	s.create(0, listener.Options{BatchSize: 1})
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.add(hole...)
	p.take("q1 x2 x3")
	s.stop()

	synctest.Test(t, func(t *testing.T) {
		a, err := archive.Open(t.Context(), s.location, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		defer a.Close()
		skipped := make(chan error, 1)
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
			go func() {
				_, err := listeners.New(a, s.config).Skip(t.Context(), access.Operator, "l", listener.EntryID{Stream: "a/x", Sequence: 4})
				skipped <- err
			}()
			synctest.Wait()
			require.Empty(t, skipped, "it has found the entry, and waits for this transaction")

			id, err := tx.ListenerID("l")
			require.NoError(t, err)
			partitions, err := tx.Partitions(id)
			require.NoError(t, err)
			marks, err := tx.Marks(partitions[0].ID)
			require.NoError(t, err)
			require.Equal(t, archive.Mark{Through: 3, Held: true}, marks["a/x"])
			return tx.MovePartitions(&archive.Move{Partition: partitions[0], Marks: map[string]archive.Mark{"a/x": {Through: 4, Held: true}}})
		}))
		require.ErrorContains(t, <-skipped, "is not in the batches that are due")
	})
}

package server_test

import (
	"flag"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

// TestMain runs more tests at once than there may be cores, since most wait for a server's timers.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil { // the command line is read later, and wins
		panic(err)
	}
	m.Run()
}

func openArchive(t *testing.T, db string) *archive.Archive {
	t.Helper()
	a, err := archive.Open(t.Context(), db, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.Close()) })
	return a
}

func waitForHeader(t *testing.T, db string, height int64) {
	t.Helper()
	a := openArchive(t, db)
	require.Eventually(t, func() bool {
		newest, _ := archive.Read(t.Context(), a, (*archive.Tx).NewestHeader)
		return newest >= height
	}, servertest.Patience, 20*time.Millisecond)
}

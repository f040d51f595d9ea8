package server_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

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

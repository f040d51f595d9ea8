package client_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// FuzzCursorLines overwrites or cuts a file that has added lines. It must then be refused, or
// hold what some save left. Only a file that is cut, or damaged in its last line, may go back.
func FuzzCursorLines(f *testing.F) {
	path := filepath.Join(f.TempDir(), "cursor")
	file, err := client.OpenCursorFile(path)
	require.NoError(f, err)
	cursorsOf := func(tb testing.TB, file *client.CursorFile) (all []client.Cursor) {
		for _, stream := range file.Streams() {
			cursor, err := file.Load(tb.Context(), stream)
			require.NoError(tb, err)
			all = append(all, cursor)
		}
		return all
	}
	var (
		saves [][]client.Cursor
		ends  []int // of each save's text, without its line break
		whole []byte
	)
	for save, streams := range []int{33, 1, 2, 1} {
		var cursors []client.Cursor
		for i := range streams {
			cursors = append(cursors, client.Cursor{Stream: fmt.Sprint("a/", i), Sequence: uint64(save + 1)})
		}
		require.NoError(f, file.Save(f.Context(), cursors...))
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		require.True(f, bytes.HasPrefix(text, whole), "the save added no line")
		saves, ends, whole = append(saves, cursorsOf(f, file)), append(ends, len(text)-1), text
	}
	for _, end := range ends {
		f.Add(uint16(len(whole)-end), []byte{}, true)
		f.Add(uint16(len(whole)-end+9), []byte{0, 0}, false)
		f.Add(uint16(len(whole)-end+1), []byte{0}, false)
		f.Add(uint16(len(whole)-end), []byte("["), false)
	}
	f.Fuzz(func(t *testing.T, fromEnd uint16, damage []byte, cut bool) {
		at := len(whole) - int(fromEnd)%len(whole)
		text := slices.Concat(whole[:at], damage)
		if !cut {
			text = append(text, whole[min(len(text), len(whole)):]...)
		}
		require.NoError(t, os.WriteFile(path, text, 0o600))
		file, err := client.OpenCursorFile(path)
		if err != nil {
			require.ErrorIs(t, err, client.ErrBadCursor)
			require.False(t, len(damage) == 0 && at >= ends[0], "a crash while a line was added spoiled the file")
			return
		}
		oldest, _ := slices.BinarySearch(ends, at+1) // the first save that is touched
		if !cut && at+len(damage) <= ends[len(ends)-2] {
			oldest = len(saves)
		}
		require.True(t, slices.ContainsFunc(saves[max(oldest-1, 0):], func(saved []client.Cursor) bool { return slices.Equal(saved, cursorsOf(t, file)) }))
	})
}

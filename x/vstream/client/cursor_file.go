package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const (
	cursorFileVersion  = 1
	maxCursorFileBytes = 64 << 20
)

// CursorFile is a [CursorStore] in one JSON file, which is replaced atomically and
// synced at each save. It is safe for concurrent use, within one process. A save that
// finds another writer's cursors in the file fails with [ErrBadCursor].
type CursorFile struct {
	path    string
	mu      sync.Mutex
	cursors map[string]Cursor
	// The checksums of what the file last held, and of a failed save that may have replaced it.
	checksum, attempted string
}

var _ CursorStore = (*CursorFile)(nil)

type cursorFileJSON struct {
	Version  int      `json:"version"`
	Cursors  []Cursor `json:"cursors"`
	Checksum string   `json:"checksum"`
}

// OpenCursorFile reads the file at path, if there is one. A damaged file is an [ErrBadCursor].
func OpenCursorFile(path string) (*CursorFile, error) {
	f := &CursorFile{path: path, cursors: map[string]Cursor{}}
	text, err := textfile.Read(path, maxCursorFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	var file cursorFileJSON
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	switch {
	case err != nil:
	case file.Version != cursorFileVersion:
		err = fmt.Errorf("it has format version %d, and this release reads %d", file.Version, cursorFileVersion)
	case file.Checksum != cursorChecksum(file.Cursors):
		err = errors.New("its checksum does not match, so it is damaged or was edited")
	}
	if err != nil {
		return nil, fmt.Errorf("%w file %s: %w; restore it, or delete it to start again", ErrBadCursor, path, err)
	}
	f.checksum = file.Checksum
	for _, cursor := range file.Cursors {
		f.cursors[cursor.Stream] = cursor
	}
	return f, nil
}

// cursorChecksum covers the values rather than the text, which may be reformatted.
// Without it, a damaged stream ID would pass for a stream that has no cursor yet.
func cursorChecksum(cursors []Cursor) string {
	sum := crc32.NewIEEE()
	for _, c := range cursors {
		fmt.Fprintf(sum, "%q %q %d %s %d.%d\n", c.ChainID, c.Stream, c.Sequence, c.Digest, c.Time.Unix(), c.Time.Nanosecond())
		if p := c.Subscription; p != (SubscriptionPlace{}) {
			fmt.Fprintf(sum, "%q %d %q %d\n", p.Filters, p.FromHeight, p.Stream, p.Sequence)
		}
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// Streams returns the IDs that have a cursor, in order.
func (f *CursorFile) Streams() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.cursors))
}

// Load implements [CursorStore].
func (f *CursorFile) Load(_ context.Context, stream string) (Cursor, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cursor, saved := f.cursors[stream]; saved {
		return cursor, nil
	}
	return Cursor{Stream: stream}, nil
}

// Save implements [CursorStore].
func (f *CursorFile) Save(_ context.Context, cursors ...Cursor) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now, err := OpenCursorFile(f.path); err == nil && len(now.cursors) > 0 && now.checksum != f.checksum && now.checksum != f.attempted {
		return fmt.Errorf("%w file %s: another follower has written to it; give each its own file", ErrBadCursor, f.path)
	}
	next := maps.Clone(f.cursors)
	for _, cursor := range cursors {
		if err := validateIDs(cursor.Stream); err != nil {
			return err
		}
		next[cursor.Stream] = cursor
	}
	file := cursorFileJSON{Version: cursorFileVersion, Cursors: []Cursor{}}
	for _, stream := range slices.Sorted(maps.Keys(next)) {
		file.Cursors = append(file.Cursors, next[stream])
	}
	file.Checksum = cursorChecksum(file.Cursors)
	f.attempted = file.Checksum
	text, err := json.MarshalIndent(file, "", "  ")
	if err == nil {
		err = atomicfile.Write(f.path, append(text, '\n'))
	}
	if err != nil {
		return fmt.Errorf("saving cursors in %s: %w", f.path, err)
	}
	f.cursors, f.checksum = next, file.Checksum
	return nil
}

package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const (
	cursorFileVersion  = 1
	maxCursorFileBytes = 64 << 20
	// fewCursors is how many a file may have and still be written whole at each save.
	fewCursors = 32
)

// CursorFile is a [CursorStore] in one JSON file, which is synced at each save. A save of
// a few cursors among many adds a line; any other replaces the file atomically. It is safe
// for concurrent use, within one process. A save that finds another writer's cursors in
// the file fails with [ErrBadCursor].
//
// Lines are added only above 32 cursors, and one that a crash cut short is ignored. The first
// release refuses a file with added lines.
type CursorFile struct {
	path    string
	mu      sync.Mutex
	cursors map[string]Cursor
	// The checksums of what the file last held, and of a failed save that may have changed it.
	checksum, attempted string

	left     fs.FileInfo // the file as our last save left it; nil if it must be written whole
	appended int         // cursors in its added lines
}

var _ CursorStore = (*CursorFile)(nil)

// cursorRecord is the file's first JSON value, or a line that was added.
type cursorRecord struct {
	Version  int      `json:"version,omitempty"` // only in the first
	Cursors  []Cursor `json:"cursors"`
	Checksum string   `json:"checksum"`
}

// OpenCursorFile reads the file at path, if there is one. A damaged file is an [ErrBadCursor].
func OpenCursorFile(path string) (*CursorFile, error) {
	f := &CursorFile{path: path, cursors: map[string]Cursor{}}
	text, err := readCursorText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err == nil {
		err = f.decode(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%w file %s: %w; restore it, or delete it to start again", ErrBadCursor, path, err)
	}
	return f, nil
}

// readCursorText ends the text before any zeros in its last line, which a power cut leaves
// where a line was being added.
func readCursorText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxCursorFileBytes+1))
	if len(text) > maxCursorFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", maxCursorFileBytes)
	}
	if kept, rest, _ := bytes.Cut(text, []byte{0}); !bytes.ContainsRune(bytes.TrimRight(rest, " \t\r\n"), '\n') {
		text = kept
	}
	return text, err
}

func (f *CursorFile) decode(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for first := true; ; first = false {
		var record cursorRecord
		switch err := decoder.Decode(&record); {
		case !first && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)): // a line that a crash cut short was never saved
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("it is empty")
		case err != nil:
			return err
		case first && record.Version != cursorFileVersion:
			return fmt.Errorf("it has format version %d, and this release reads %d", record.Version, cursorFileVersion)
		case record.Checksum != cursorChecksum(f.checksum, record.Cursors):
			return errors.New("its checksum does not match, so it is damaged or was edited")
		}
		f.keep(record)
	}
}

func (f *CursorFile) keep(record cursorRecord) {
	f.checksum = record.Checksum
	for _, cursor := range record.Cursors {
		f.cursors[cursor.Stream] = cursor
	}
}

// cursorChecksum covers the values rather than the text, which may be reformatted.
// Without it, a damaged stream ID would pass for a stream that has no cursor yet.
// An added line's also covers the checksum before it.
func cursorChecksum(before string, cursors []Cursor) string {
	sum := crc32.NewIEEE()
	fmt.Fprint(sum, before)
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
	for _, cursor := range cursors {
		if err := validateIDs(cursor.Stream); err != nil {
			return err
		}
	}
	write := f.append
	// Writing the file whole once the lines outweigh it keeps the cost in step with what is saved.
	if len(f.cursors) <= fewCursors || f.appended+len(cursors) >= len(f.cursors) || !f.untouched() {
		if now, err := OpenCursorFile(f.path); err == nil && len(now.cursors) > 0 && now.checksum != f.checksum && now.checksum != f.attempted {
			return fmt.Errorf("%w file %s: another follower has written to it; give each its own file", ErrBadCursor, f.path)
		}
		write = f.replace
	}
	record, size, err := write(cursors)
	if f.left = nil; err != nil {
		return fmt.Errorf("saving cursors in %s: %w", f.path, err)
	}
	f.keep(record)
	if now, err := os.Stat(f.path); err == nil && now.Size() == size { // otherwise another writer has come between
		f.left = now
	}
	return nil
}

func (f *CursorFile) untouched() bool {
	now, err := os.Stat(f.path)
	return err == nil && f.left != nil && os.SameFile(now, f.left) && now.Size() == f.left.Size() && now.ModTime().Equal(f.left.ModTime())
}

func (f *CursorFile) replace(changed []Cursor) (_ cursorRecord, size int64, _ error) {
	all := maps.Clone(f.cursors)
	for _, cursor := range changed {
		all[cursor.Stream] = cursor
	}
	record := cursorRecord{Version: cursorFileVersion, Cursors: make([]Cursor, 0, len(all))}
	for _, stream := range slices.Sorted(maps.Keys(all)) {
		record.Cursors = append(record.Cursors, all[stream])
	}
	record.Checksum = cursorChecksum("", record.Cursors)
	f.attempted, f.appended = record.Checksum, 0
	text, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return record, 0, err
	}
	return record, int64(len(text)) + 1, atomicfile.Write(f.path, append(text, '\n'))
}

func (f *CursorFile) append(changed []Cursor) (_ cursorRecord, size int64, _ error) {
	record := cursorRecord{Cursors: changed, Checksum: cursorChecksum(f.checksum, changed)}
	f.attempted, f.appended = record.Checksum, f.appended+max(len(changed), 1)
	line, err := json.Marshal(record)
	if err != nil {
		return record, 0, err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return record, 0, err
	}
	written, err := file.Write(append(line, '\n'))
	return record, f.left.Size() + int64(written), errors.Join(err, file.Sync(), file.Close())
}

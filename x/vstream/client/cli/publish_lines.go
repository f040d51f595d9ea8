package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// The input is read this far ahead while a transaction waits for its block.
	queuedLines = 5 * types.MaxCellValues
	queuedBytes = 16 * types.MaxCellBytes
	// linger is how long a line waits for others to share its transaction.
	linger = 50 * time.Millisecond
)

// line is a value, and its place in the input from 1.
type line struct {
	number int
	value  []byte
}

// lineFormat says how lines become values.
type lineFormat struct {
	keepBlank, hex, base64 bool
	maxValueBytes          int
}

// lineQueue holds the lines that are read and not yet taken.
type lineQueue struct {
	lines chan line
	room  *semaphore.Weighted // bytes
	err   error               // set before lines is closed
}

// readLines reads in the background, until the input or the context ends.
func readLines(ctx context.Context, input io.Reader, format lineFormat) *lineQueue {
	q := &lineQueue{lines: make(chan line, queuedLines), room: semaphore.NewWeighted(queuedBytes)}
	go func() {
		defer close(q.lines)
		q.err = format.scan(input, func(l line) error {
			if err := q.room.Acquire(ctx, int64(len(l.value))); err != nil {
				return err
			}
			select {
			case q.lines <- l:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	return q
}

// take waits for a line, and returns it with those that follow at once. An error
// comes after the lines before it, and is [io.EOF] at the end of the input.
func (q *lineQueue) take(ctx context.Context) (lines []line, err error) {
	var (
		size    int64
		enough  <-chan time.Time
		overdue bool
	)
	defer func() { q.room.Release(size) }()
	for len(lines) < queuedLines && (!overdue || len(q.lines) > 0) {
		select {
		case l, open := <-q.lines:
			if !open {
				return lines, q.err
			}
			if lines, size = append(lines, l), size+int64(len(l.value)); enough == nil {
				enough = time.After(linger)
			}
		case <-enough:
			overdue = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return lines, nil
}

// scan passes each value to yield, and returns [io.EOF] after the last.
func (f lineFormat) scan(input io.Reader, yield func(line) error) error {
	const slack = 16 // for a byte order mark, a 0x and padding
	limit := f.maxValueBytes + slack
	if f.hex || f.base64 {
		limit += f.maxValueBytes
	}
	text := bufio.NewReader(textfile.NewReader(input))
	var end byte
	for number := 1; ; number++ {
		raw, readErr := readLine(text, limit, &end)
		if readErr != nil && (len(raw) == 0 || !errors.Is(readErr, io.EOF)) {
			if errors.Is(readErr, io.EOF) {
				return io.EOF
			}
			return fmt.Errorf("reading line %d: %w", number, readErr)
		}
		value, skip, err := f.value(raw, len(raw) > limit)
		if err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
		if !skip {
			if err := yield(line{number, value}); err != nil {
				return err
			}
		}
		if readErr != nil {
			return io.EOF
		}
	}
}

// readLine reads up to LF, CR or CRLF, or to one byte past the limit. It does not
// look ahead after a CR, which would stall a pipe, but keeps the ending in end.
func readLine(text *bufio.Reader, limit int, end *byte) (raw []byte, err error) {
	for len(raw) <= limit {
		c, err := text.ReadByte()
		if err != nil {
			return raw, err
		}
		afterCR := *end == '\r'
		*end = c
		switch {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			return raw, nil
		default:
			raw = append(raw, c)
		}
	}
	return raw, nil
}

// value's errors complete a sentence that starts with the line's number.
func (f lineFormat) value(raw []byte, cut bool) (value []byte, skip bool, err error) {
	const binaryAdvice = "save the input as UTF-8, or give binary values with --hex or --base64"
	tooLarge := func() error {
		return fmt.Errorf("is too large: the chain's limit for a value is %d bytes", f.maxValueBytes)
	}
	// Joined files leave byte order marks at the start of lines.
	value = bytes.TrimPrefix(raw, []byte("\uFEFF"))
	switch {
	case bytes.IndexByte(value, 0) >= 0:
		return nil, false, errors.New("has a zero byte, as UTF-16 without a byte order mark does; " + binaryAdvice)
	case cut:
		return nil, false, tooLarge()
	case !utf8.Valid(value):
		return nil, false, errors.New("is not UTF-8; " + binaryAdvice)
	case string(value) == "\x1a": // the end-of-file mark of DOS
		return nil, true, nil
	case !f.keepBlank && len(bytes.TrimSpace(value)) == 0:
		return nil, true, nil
	case f.hex || f.base64:
		if value, err = (valueFormat{hex: f.hex, base64: f.base64}).read(string(bytes.TrimSpace(value)), nil); err != nil {
			// Unwrapped, since a bad line is no mistake in usage.
			return nil, false, fmt.Errorf("does not decode: %w", errors.Unwrap(err))
		}
	}
	if len(value) > f.maxValueBytes {
		return nil, false, tooLarge()
	}
	return value, false, nil
}

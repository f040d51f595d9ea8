package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/internal/textfile"
)

// line is some text or a value, and its place in the input from 1.
type line struct {
	number int
	text   []byte
}

// badLine is what is wrong with a line. Its error completes a sentence that starts with the number.
type badLine struct {
	number int
	error
}

func (b badLine) Error() string { return fmt.Sprintf("line %d %v", b.number, b.error) }
func (b badLine) Unwrap() error { return b.error }

// lineFormat says how lines are read.
type lineFormat struct {
	keepBlank, hex, base64 bool
	maxBytes               int    // of a line, once it is decoded
	limited                string // what has that limit
	binaryAdvice           string
}

// scan yields the lines that are not skipped. It goes on after a [badLine], unless that is too long.
func (f lineFormat) scan(input io.Reader) iter.Seq2[line, error] {
	const slack = 16 // for a byte order mark, a 0x and padding
	limit := f.maxBytes + slack
	if f.hex || f.base64 {
		limit += f.maxBytes
	}
	return func(yield func(line, error) bool) {
		text := bufio.NewReader(textfile.NewReader(bufio.NewReaderSize(input, 64<<10))) // the decoder would read 4 KiB at a time
		var end byte
		for number := 1; ; number++ {
			raw, readErr := readLine(text, limit, &end)
			if readErr != nil && !errors.Is(readErr, io.EOF) {
				yield(line{}, fmt.Errorf("reading line %d: %w", number, readErr))
				return
			} else if readErr != nil && len(raw) == 0 {
				return
			}
			value, skip, err := f.value(raw, len(raw) > limit)
			if err != nil {
				err = badLine{number, err}
			}
			if !skip && !yield(line{number, value}, err) || readErr != nil || len(raw) > limit {
				return
			}
		}
	}
}

// readLine reads up to LF, CR or CRLF, or to somewhere past the limit. It does not
// look ahead after a CR, which would stall a pipe, but keeps the ending in end.
func readLine(text *bufio.Reader, limit int, end *byte) (raw []byte, err error) {
	for len(raw) <= limit {
		if _, err := text.Peek(1); err != nil {
			return raw, err
		}
		chunk, _ := text.Peek(text.Buffered())
		if chunk[0] == '\n' && *end == '\r' {
			chunk, *end = chunk[:1], '\n'
		} else if at := indexEnding(chunk); at >= 0 {
			raw, *end = append(raw, chunk[:at]...), chunk[at]
			_, err = text.Discard(at + 1)
			return raw, err
		} else {
			raw, *end = append(raw, chunk...), 0
		}
		_, _ = text.Discard(len(chunk)) // it is buffered
	}
	return raw, nil
}

// indexEnding is bytes.IndexAny for CR and LF, and several times as fast.
func indexEnding(text []byte) int {
	first, _, found := bytes.Cut(text, []byte("\n"))
	if cr := bytes.IndexByte(first, '\r'); cr >= 0 || !found {
		return cr
	}
	return len(first)
}

// value's errors complete a sentence that starts with the line's number.
func (f lineFormat) value(raw []byte, cut bool) (value []byte, skip bool, err error) {
	tooLarge := func() error { return fmt.Errorf("is too large: %s is %d bytes", f.limited, f.maxBytes) }
	// Joined files leave byte order marks at the start of lines.
	value = bytes.TrimPrefix(raw, []byte("\uFEFF"))
	switch {
	case bytes.IndexByte(value, 0) >= 0:
		return nil, false, errors.New("has a zero byte, as UTF-16 without a byte order mark does; save the input as UTF-8, or give binary values " + f.binaryAdvice)
	case cut:
		return nil, false, tooLarge()
	case !utf8.Valid(value):
		return nil, false, errors.New("is not UTF-8; save the input as UTF-8, or give binary values " + f.binaryAdvice)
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
	if len(value) > f.maxBytes {
		return nil, false, tooLarge()
	}
	return value, false, nil
}

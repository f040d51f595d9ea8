package sse

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

var errTooLarge = fmt.Errorf("an event is longer than the limit of %d bytes", maxEventBytes)

// Reader splits a response into events.
type Reader struct {
	lines *bufio.Scanner
	data  []byte
}

// NewReader returns a reader of lines that end in LF or CRLF.
func NewReader(r io.Reader) *Reader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxEventBytes)
	return &Reader{lines: lines}
}

// Next returns the next event that has data, which is valid until the next call. An
// event that the end of the response cut short is not returned.
func (r *Reader) Next() (name string, data []byte, err error) {
	r.data = r.data[:0]
	for size := 0; r.lines.Scan(); {
		line := r.lines.Bytes()
		if size += len(line) + 1; size > maxEventBytes {
			return "", nil, errTooLarge
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0 && len(r.data) > 0:
			return name, r.data[:len(r.data)-1], nil
		case len(line) == 0:
			name, size = "", 0
		case string(field) == "event":
			name = string(value)
		case string(field) == "data":
			r.data = append(append(r.data, value...), '\n')
		}
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return "", nil, errTooLarge
	}
	return "", nil, cmp.Or(r.lines.Err(), io.ErrUnexpectedEOF)
}

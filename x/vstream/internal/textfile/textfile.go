// Package textfile reads text as editors and shells save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r's text as UTF-8 without a byte order mark. Text that has no
// mark passes unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns a file's text as [NewReader] gives it, refusing more than limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), limit+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", path, err)
	case int64(len(text)) > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s holds a zero byte: it is damaged, or UTF-16 without a byte order mark; save it as UTF-8", path)
	}
	return text, nil
}

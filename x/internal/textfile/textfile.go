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
// mark passes unchanged, and as soon as it arrives.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, &decoder{Transformer: unicode.BOMOverride(transform.Nop)})
}

// decoder spares text that cannot start with a mark the wait for three bytes, which
// would hold back a short first line in a pipe.
type decoder struct {
	transform.Transformer
	started bool
}

func (d *decoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !d.started && len(src) > 0 {
		d.started = true
		if src[0] != 0xEF && src[0] != 0xFE && src[0] != 0xFF {
			d.Transformer = transform.Nop
		}
	}
	return d.Transformer.Transform(dst, src, atEOF)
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

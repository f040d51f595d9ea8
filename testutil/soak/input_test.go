package soak

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const lineTime = 70 * time.Millisecond

// lineText returns what a publisher is given for the sequence n.
type lineText func(n uint64, last bool) string

// input is a publisher's lines, which appear one by one as time passes. Any run may
// read it from any line.
type input struct {
	began time.Time
	last  atomic.Uint64 // 0 while the input goes on
}

func (in *input) available() uint64 { return uint64(time.Since(in.began) / lineTime) }

// end leaves a second, so that no run has written the last line before it is known as that.
func (in *input) end() { in.last.Store(in.available() + uint64(time.Second/lineTime)) }

func (in *input) writeFrom(ctx context.Context, out io.WriteCloser, text lineText, n uint64) {
	defer out.Close()
	for ; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(in.began.Add(time.Duration(n) * lineTime))):
		}
		last := n == in.last.Load()
		if _, err := fmt.Fprintln(out, text(n, last)); err != nil || last {
			return
		}
	}
}

package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
)

const (
	barWidth = 24
	// barDelay keeps the bar from flashing for a short backlog.
	barDelay    = 300 * time.Millisecond
	barInterval = 100 * time.Millisecond
)

// progressBar shows on a terminal how much of the streams' backlogs is verified.
// Elsewhere it shows nothing. It is safe for concurrent use.
type progressBar struct {
	out      io.Writer
	terminal bool

	mu       sync.Mutex
	backlogs map[string][2]uint64 // verified and total
	nextDraw time.Time
	shown    bool
}

func newProgressBar(out io.Writer) *progressBar {
	return &progressBar{out: out, terminal: cmdline.IsTerminal(out), backlogs: map[string][2]uint64{}}
}

func (b *progressBar) update(stream string, verified, total uint64) {
	if !b.terminal {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if len(b.backlogs) == 0 {
		b.nextDraw = now.Add(barDelay)
	}
	if verified == total {
		delete(b.backlogs, stream)
		b.erase()
		return
	}
	if b.backlogs[stream] = [2]uint64{verified, total}; now.Before(b.nextDraw) {
		return
	}
	verified, total = 0, 0
	for _, backlog := range b.backlogs {
		verified, total = verified+backlog[0], total+backlog[1]
	}
	filled := int(barWidth * float64(verified) / float64(total))
	fmt.Fprintf(b.out, "\rcatching up [%s%s] %d of %d verified\x1b[K", strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), verified, total)
	b.shown, b.nextDraw = true, now.Add(barInterval)
}

// println writes a message, terminal or not, on a line of its own.
func (b *progressBar) println(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	fmt.Fprintln(b.out, message)
}

// clear removes the bar until its next update.
func (b *progressBar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
}

func (b *progressBar) erase() {
	if b.shown {
		fmt.Fprint(b.out, "\r\x1b[K")
		b.shown = false
	}
}

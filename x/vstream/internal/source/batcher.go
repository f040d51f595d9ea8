package source

import (
	"context"
	"sync"
)

// batcher merges the questions that are asked at one time, so that a thousand followers
// make a few requests. A batch leaves when it is full, or when no other of its kind is on
// its way: a lone question never waits, and none is answered by a request older than itself.
// The zero value is ready.
type batcher[Kind comparable, Answer any] struct {
	mu    sync.Mutex
	lines map[Kind]*line[Answer]
}

// line is the batches of one kind.
type line[Answer any] struct {
	filling *batch[Answer]
	away    int
}

type batch[Answer any] struct {
	ids     []string
	ask     func() (Answer, error)
	cancel  context.CancelFunc
	members int // who still wait

	done   chan struct{}
	answer Answer
	err    error
}

// join returns the answer to a batch that has the IDs, from an offset on. Questions of one
// kind must have the same size and ask. A batch exceeds the size only if one question does.
func (b *batcher[Kind, Answer]) join(
	ctx context.Context, kind Kind, ids []string, size int, ask func(context.Context, []string) (Answer, error),
) (answer Answer, offset int, _ error) {
	b.mu.Lock()
	if b.lines == nil {
		b.lines = map[Kind]*line[Answer]{}
	}
	if b.lines[kind] == nil {
		b.lines[kind] = new(line[Answer])
	}
	l := b.lines[kind]
	if l.filling != nil && len(l.filling.ids)+len(ids) > size {
		b.send(kind, l)
	}
	if l.filling == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx)) // it lasts while any member waits
		next := &batch[Answer]{cancel: cancel, done: make(chan struct{})}
		next.ask, l.filling = func() (Answer, error) { return ask(shared, next.ids) }, next
	}
	mine := l.filling
	offset, mine.ids = len(mine.ids), append(mine.ids, ids...)
	if mine.members++; l.away == 0 || len(mine.ids) >= size {
		b.send(kind, l)
	}
	b.mu.Unlock()

	select {
	case <-mine.done:
		return mine.answer, offset, mine.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if mine.members--; mine.members == 0 {
		if mine.cancel(); l.filling == mine {
			l.filling = nil
		}
	}
	return answer, 0, context.Cause(ctx)
}

// send is called with the lock held.
func (b *batcher[Kind, Answer]) send(kind Kind, l *line[Answer]) {
	sent := l.filling
	l.filling = nil
	l.away++
	go func() {
		defer sent.cancel()
		sent.answer, sent.err = sent.ask()
		close(sent.done)

		b.mu.Lock()
		defer b.mu.Unlock()
		if l.away--; l.away == 0 && l.filling != nil {
			b.send(kind, l)
		} else if l.away == 0 {
			delete(b.lines, kind)
		}
	}()
}

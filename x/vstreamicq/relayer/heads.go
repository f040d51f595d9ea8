package relayer

import (
	"context"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// heads follows the newest entry of each stream that a query wants.
type heads struct {
	ctx     context.Context
	source  *client.Client
	changed chan struct{}
	streams map[string]*head // only the relayer's loop uses the map
	running sync.WaitGroup
}

type head struct {
	stop  context.CancelFunc
	mutex sync.Mutex
	entry client.Entry
	err   error
}

func newHeads(ctx context.Context, source *client.Client) *heads {
	return &heads{ctx: ctx, source: source, changed: make(chan struct{}, 1), streams: map[string]*head{}}
}

// newest returns the zero entry until the stream has one. It starts to follow the
// stream if need be, which after an error is at the next call.
func (h *heads) newest(id string) (client.Entry, error) {
	stream := h.streams[id]
	if stream == nil {
		stream = h.follow(id)
		h.streams[id] = stream
	}
	stream.mutex.Lock()
	defer stream.mutex.Unlock()
	if stream.err != nil {
		stream.stop()
		delete(h.streams, id)
	}
	return stream.entry, stream.err
}

func (h *heads) follow(id string) *head {
	ctx, stop := context.WithCancel(h.ctx)
	stream := &head{stop: stop}
	h.running.Go(func() {
		for entry, err := range h.source.Updates(ctx, id) {
			stream.mutex.Lock()
			stream.entry, stream.err = entry, err
			stream.mutex.Unlock()
			if err != nil {
				return
			}
			select {
			case h.changed <- struct{}{}:
			default:
			}
		}
	})
	return stream
}

func (h *heads) keepOnly(wanted map[string]bool) {
	for id, stream := range h.streams {
		if !wanted[id] {
			stream.stop()
			delete(h.streams, id)
		}
	}
}

func (h *heads) close() {
	h.keepOnly(nil)
	h.running.Wait()
}

package source

import (
	"context"
	"io"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// Subscriber is a source that takes subscriptions: a stream server.
type Subscriber interface {
	// Subscribe returns the body of the response, which lasts as long as the context.
	// A refusal is an [*sse.Problem].
	Subscribe(ctx context.Context, request sse.Request) (io.ReadCloser, error)
}

func (s server) Subscribe(ctx context.Context, request sse.Request) (io.ReadCloser, error) {
	return s.rpc.Subscribe(ctx, request)
}

package client

import (
	"context"
	"errors"
	"iter"

	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Client reads any number of streams, sharing its connections and its verified
// headers among them. It is safe for concurrent use.
type Client struct{ reader *reader.Reader }

// Dial returns a client once any source has answered for the right chain. The
// context covers only that. Close the client when done.
func Dial(ctx context.Context, config Config) (*Client, error) {
	config, err := config.withRoot(ctx)
	if err != nil {
		return nil, err
	}
	r, err := reader.New(config.internal())
	if err != nil {
		return nil, publicError("", err)
	}
	if err := r.Connect(ctx); err != nil {
		r.Close()
		return nil, publicError("", err)
	}
	return &Client{r}, nil
}

// ChainID returns the chain that the client reads.
func (c *Client) ChainID() string { return c.reader.Pool.ChainID() }

// Close ends all reads with [ErrClosed], saves the light client's state and releases
// the connections.
func (c *Client) Close() { c.reader.Close() }

// errStopped ends a read whose loop has ended.
var errStopped = errors.New("the loop ended")

// iterate makes an iterator of a read of one stream. The read passes each item to
// send, and returns any error that send does.
func iterate[T any](ctx context.Context, c *Client, id string, read func(ctx context.Context, send func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, cancel := c.reader.Pool.Bind(ctx)
		defer cancel()
		err := validateIDs(id)
		if err == nil {
			err = read(ctx, func(item T) error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if !yield(item, nil) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			var none T
			yield(none, publicError(id, err))
		}
	}
}

func validateIDs(ids ...string) error {
	for _, id := range ids {
		if err := types.ValidateID(id); err != nil {
			return reader.BadRequestf("%s", err.Error()) // wrapped, an SDK error would add its source position
		}
	}
	return nil
}

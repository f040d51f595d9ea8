package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

var errLate = errors.New("out of time")

// conn is one subscription on one server. It is read only when a message is due, so
// the reader's pace is the server's, and nothing piles up here.
type conn struct {
	endpoint *source.Endpoint
	names    journal.Names
	patience time.Duration
	ctx      context.Context
	cancel   context.CancelCauseFunc
	late     *time.Timer // runs only while a message is due
	body     io.Closer
	events   *sse.Reader
	claimed  int64 // the highest checkpoint
}

// dial returns once the server has sent its first checkpoint.
func dial(ctx context.Context, e *source.Endpoint, request sse.Request, names journal.Names, patience time.Duration) (*conn, error) {
	c := &conn{endpoint: e, names: names, patience: patience}
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	defer c.bind(ctx)()
	c.late = time.AfterFunc(patience, func() { c.cancel(errLate) })
	defer c.late.Stop()
	body, err := e.Source.(*source.Server).Subscribe(c.ctx, request)
	if err == nil {
		c.body, c.events = body, sse.NewReader(body)
		var first message
		if first, err = c.read(); err == nil && !first.checkpoint {
			err = errors.New("its subscription does not start with a checkpoint")
		}
	}
	if err != nil {
		err = c.explain(err, false)
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() {
	c.cancel(nil)
	if c.body != nil {
		_ = c.body.Close()
	}
}

// bind ends the connection if the context of one read does. Between reads it outlives that.
func (c *conn) bind(ctx context.Context) (unbind func() bool) {
	return context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })
}

func (c *conn) explain(err error, heardCheckpoint bool) error {
	switch {
	case !errors.Is(context.Cause(c.ctx), errLate):
		return err
	case heardCheckpoint:
		return pool.Behindf("its subscription is behind, at height %d", c.claimed)
	}
	return fmt.Errorf("its subscription sent no checkpoint or other whole event for %s", c.patience)
}

type message struct {
	sse.Proof
	gap        *sse.Gap
	checkpoint bool
	data       []byte // as it was sent; valid until the next read
}

// next returns the next message other than a checkpoint. It is called only when the
// block at the given height is known to hold one, which no checkpoint may then pass.
func (c *conn) next(height int64) (message, error) {
	c.late.Reset(c.patience)
	defer c.late.Stop()
	for heard := false; ; heard = true {
		if c.claimed >= height {
			return message{}, &pool.Lie{
				Reason:   fmt.Sprintf("its checkpoint at height %d came before all of block %d was sent", c.claimed, height),
				Evidence: sse.Encode(sse.EventCheckpoint, sse.Checkpoint{Height: c.claimed}),
			}
		}
		m, err := c.read()
		if err != nil {
			return message{}, c.explain(err, heard)
		}
		if !m.checkpoint {
			return m, nil
		}
	}
}

func (c *conn) read() (m message, err error) {
	for {
		var name string
		if name, m.data, err = c.events.Next(); err != nil {
			return m, fmt.Errorf("its subscription ended: %w", err)
		}
		switch name {
		case sse.EventCheckpoint:
			var checkpoint sse.Checkpoint
			err = json.Unmarshal(m.data, &checkpoint)
			m.checkpoint, c.claimed = true, max(c.claimed, checkpoint.Height)
		case sse.EventProof:
			err = json.Unmarshal(m.data, &m.Proof)
		case sse.EventGap:
			m.gap = new(sse.Gap)
			err = json.Unmarshal(m.data, m.gap)
		case sse.EventEntry:
			return m, m.lie("it sent an entry without proof material")
		case sse.EventProblem:
			problem := new(sse.Problem)
			if err = json.Unmarshal(m.data, problem); err == nil {
				return m, fmt.Errorf("it ended the subscription: %s", c.endpoint.Source.(*source.Server).Scrub(problem.Error()))
			}
		default:
			continue
		}
		if err != nil {
			return m, fmt.Errorf("its %s event cannot be read: %.200q", name, err.Error())
		}
		return m, nil
	}
}

func (m message) lie(format string, args ...any) error {
	return &pool.Lie{Reason: fmt.Sprintf(format, args...), Evidence: append([]byte(nil), m.data...)}
}

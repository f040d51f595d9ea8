package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/coder/websocket/wsjson"
)

// quietLimit is how long a socket may carry nothing before it counts as dead.
const quietLimit = time.Minute

// Subscribe passes each a node's results for an event query, the first of which only
// confirms it. It runs until the context ends, each fails, or the subscription is refused,
// breaks or goes quiet. A node may drop events without a sign.
func Subscribe[T any](ctx context.Context, c *Client, query string, limit int64, each func(*T) error) error {
	conn, err := c.Socket(ctx, "websocket", nil)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(limit)
	if err := wsjson.Write(ctx, conn, call{"2.0", 0, "subscribe", map[string]string{"query": query}}); err != nil {
		return c.unreachable(err)
	}
	for {
		readCtx, cancel := context.WithTimeout(ctx, quietLimit)
		_, message, err := conn.Read(readCtx)
		cancel()
		if err != nil {
			return c.unreachable(err)
		}
		result, err := decode[T](c, Reply{Status: http.StatusOK, Body: message})
		if err == nil {
			err = each(result)
		}
		if err != nil {
			return err
		}
	}
}

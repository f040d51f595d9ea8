package listenerrpc

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"time"
)

// gatherBytes holds an ack's answer and a usual batch.
const gatherBytes = 64 << 10

// gatherer lets several WebSocket messages leave in one system call, where the library
// makes up to two for each. It stands between the library and the connection that it hijacks.
type gatherer struct {
	http.ResponseWriter

	mutex  sync.Mutex
	conn   net.Conn
	buffer *bufio.Writer
	held   bool
}

func (g *gatherer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(g.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	g.conn, g.buffer = conn, bufio.NewWriterSize(conn, gatherBytes)
	buffers.Writer.Reset(writerFunc(g.send))
	return conn, buffers, nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (g *gatherer) send(p []byte) (int, error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if err := g.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	n, err := g.buffer.Write(p)
	if err == nil && !g.held {
		err = g.buffer.Flush()
	}
	return n, err
}

// ping writes a WebSocket ping between two messages. The library's own would wait for the
// pong, which a consumer that is busy with a batch may not send.
func (g *gatherer) ping() error {
	const finalPing = 0x89
	_, err := g.send([]byte{finalPing, 0})
	return err
}

// hold keeps what is written until release, as far as there is room.
func (g *gatherer) hold() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.held = true
}

func (g *gatherer) release() error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.held = false
	return g.buffer.Flush()
}

package gate

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A connection past a limit stays for excessTime, to be told so. Once there are
	// maxExcess of those, more are closed at once.
	excessTime = 2 * time.Second
	maxExcess  = 256
)

type listener struct {
	*net.TCPListener
	gate   *Gate
	growth int
	excess atomic.Int64
}

// conn is a counted connection. While a request is on its way, what it reads is charged.
type conn struct {
	net.Conn
	growth   int   // the memory that a byte of such a request may take
	excess   error // why its requests are refused, if they are
	awaited  atomic.Int64
	unread   atomic.Int64 // bytes of answers that gRPC has queued
	unparsed *charge
	leave    func()
}

// address lets a connection be found behind TLS and gRPC, which pass on only this.
type address struct {
	net.Addr
	conn *conn
}

func connOf(remote net.Addr) *conn {
	a, _ := remote.(address)
	return a.conn
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: raw, growth: l.growth, unparsed: l.gate.budget.open(func() { _ = raw.Close() })}
		var leave func()
		if leave, c.excess = l.gate.connect(raw.RemoteAddr().String()); c.excess != nil {
			if l.excess.Load() >= maxExcess {
				_ = raw.Close() // it was never used
				continue
			}
			l.excess.Add(1)
			leave = func() { l.excess.Add(-1) }
		}
		if c.leave = sync.OnceFunc(leave); c.excess != nil {
			time.AfterFunc(excessTime, func() { _ = c.Close() })
		}
		return c, nil
	}
}

// connect counts a connection unless it is past a limit. A proxy's are those of many clients.
func (g *Gate) connect(peer string) (leave func(), _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.client(g.limits.Proxies.Client(peer, nil))
	switch {
	case c.connections >= g.limits.MaxPerClient && !g.limits.Proxies.include(parseAddress(peer)):
		return nil, exhaustedf("%s already has %d connections, which is the limit", c.name, g.limits.MaxPerClient)
	case g.all.connections >= g.limits.MaxConnections:
		return nil, exhaustedf("the server already has %d connections, which is the limit; try later, or another server", g.limits.MaxConnections)
	}
	c.connections++
	g.all.connections++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		c.connections--
		g.all.connections--
	}, nil
}

func (c *conn) RemoteAddr() net.Addr { return address{c.Conn.RemoteAddr(), c} }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.awaited.Load() > 0 {
		c.unparsed.add(n * c.growth)
	}
	return n, err
}

// await charges what is read until arrived is called, which may be more than once.
func (c *conn) await() (arrived func()) {
	c.awaited.Add(1)
	return sync.OnceFunc(func() {
		if c.awaited.Add(-1) == 0 {
			c.unparsed.clear()
		}
	})
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *conn) Close() error {
	c.leave()
	err := c.Conn.Close()
	c.awaited.Store(0)
	c.unparsed.close()
	return err
}

package soak

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// link is a TCP proxy on loopback that can be cut or slowed.
type link struct {
	address string
	delay   atomic.Int64 // nanoseconds before each write

	mu    sync.Mutex
	cuts  int
	conns map[net.Conn]bool
}

func newLink(t *testing.T, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{address: listener.Addr().String(), conns: map[net.Conn]bool{}}
	t.Cleanup(func() {
		l.cut()
		require.NoError(t, listener.Close())
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(conn, target)
		}
	}()
	return l
}

func (l *link) url() string { return "http://" + l.address }

func (l *link) serve(near net.Conn, target string) {
	defer near.Close()
	l.mu.Lock()
	open := l.cuts == 0
	l.conns[near] = true
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, near)
	}()
	if !open {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	go func() {
		_, _ = io.Copy(delayed{far, l}, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(delayed{near, l}, far)
}

// cut closes the link's connections, and refuses new ones until it is mended.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cuts++
	for conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cuts--
}

type delayed struct {
	out  io.Writer
	link *link
}

func (d delayed) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(d.link.delay.Load()))
	return d.out.Write(p)
}

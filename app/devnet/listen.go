package devnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
)

// ErrPortTaken means that another program listens on one of the network's ports.
var ErrPortTaken = errors.New("port is taken")

type listeners struct{ rpc, grpc, rest net.Listener }

// listen binds a node's ports for the length of run.
func listen(at addresses, run *instance) (listeners, error) {
	var bound [4]net.Listener
	for i, address := range []string{at.rpc, at.grpc, at.rest, at.p2p} {
		inner, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return listeners{}, fmt.Errorf("listen on %s: %w", address, ErrPortTaken)
		} else if err != nil {
			return listeners{}, err
		}
		open, hangUp := context.WithCancel(context.Background())
		bound[i] = &listener{Listener: inner, open: open, hangUp: hangUp}
		run.onClose(bound[i].Close)
	}
	// CometBFT binds the peer port itself; this was only a check.
	return listeners{rpc: bound[0], grpc: bound[1], rest: bound[2]}, bound[3].Close()
}

// listener takes its connections with it when it closes, as an exiting process would.
type listener struct {
	net.Listener
	open   context.Context
	hangUp context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, forget: context.AfterFunc(l.open, func() { _ = conn.Close() })}, nil
}

// Close may be called more than once.
func (l *listener) Close() error {
	defer l.hangUp()
	if err := l.Listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

type connection struct {
	net.Conn
	forget func() bool
}

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}

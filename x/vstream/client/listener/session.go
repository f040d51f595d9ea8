package listener

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	// Pings reveal a server that is frozen or cut off, so that another can be tried.
	pingInterval = 5 * time.Second
	pingTimeout  = 15 * time.Second

	unsubscribeTimeout = 2 * time.Second
)

// session is one WebSocket with one subscription.
type session struct {
	server       *transport.Client
	conn         *websocket.Conn
	subscription string
	// batches holds the newest batch alone: its arrival makes any earlier one stale.
	batches chan *Batch
	alive   context.Context
	end     context.CancelCauseFunc

	mutex   sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *message
}

func subscribe(ctx context.Context, server *transport.Client, name string) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	conn, err := server.Socket(ctx, rpcPath, nil)
	if err != nil {
		return nil, explain(server, err)
	}
	conn.SetReadLimit(maxMessageBytes)
	s := &session{server: server, conn: conn, batches: make(chan *Batch, 1), waiting: map[uint64]chan *message{}}
	s.alive, s.end = context.WithCancelCause(context.Background())
	go func() { s.close(s.read()) }()
	go func() { s.close(s.ping()) }()

	id, err := s.call(ctx, "subscribe", name)
	if err == nil {
		err = json.Unmarshal(id, &s.subscription)
	}
	if err != nil {
		s.close(err)
		return nil, err
	}
	return s, nil
}

func (s *session) unsubscribe() {
	ctx, cancel := context.WithTimeout(context.Background(), unsubscribeTimeout)
	defer cancel()
	_, _ = s.call(ctx, "unsubscribe", s.subscription) // Closing ends it too.
}

func (s *session) close(cause error) {
	s.end(cause)
	_ = s.conn.CloseNow() // It may be closed already.
}

func (s *session) ping() error {
	for retry.Sleep(s.alive, pingInterval) == nil {
		ctx, cancel := context.WithTimeout(s.alive, pingTimeout)
		err := s.conn.Ping(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) read() error {
	var buffer bytes.Buffer
	for {
		_, reader, err := s.conn.Reader(context.Background())
		if err != nil {
			return err
		}
		buffer.Reset()
		if _, err := buffer.ReadFrom(reader); err != nil {
			return err
		}
		m, err := decodeMessage(buffer.Bytes())
		switch {
		case err != nil:
			return fmt.Errorf("reading the server's message: %w", err)
		case m.Params.Error != nil:
			return m.Params.Error.scrubbed(s.server)
		case m.Params.Result != nil:
			m.Params.Result.session = s
			select {
			case <-s.batches:
			default:
			}
			s.batches <- m.Params.Result
		default:
			if waiter := s.forget(m.ID); waiter != nil {
				waiter <- m
			}
		}
	}
}

func (s *session) forget(id uint64) chan *message {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	waiter := s.waiting[id]
	delete(s.waiting, id)
	return waiter
}

func (s *session) call(ctx context.Context, method string, params ...any) (json.RawMessage, error) {
	waiter := make(chan *message, 1)
	s.mutex.Lock()
	s.lastID++
	id := s.lastID
	s.waiting[id] = waiter
	s.mutex.Unlock()
	defer s.forget(id)

	text, err := encodeRequest(id, method, params...)
	if err != nil {
		return nil, err
	}
	// The write can wait only on a dead connection, which the pings close.
	if err := s.conn.Write(context.Background(), websocket.MessageText, text); err != nil {
		s.close(err)
	}
	var answer *message
	select {
	case answer = <-waiter:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-s.alive.Done():
		if len(waiter) == 0 {
			return nil, fmt.Errorf("the stream server is %w: %w", ErrUnavailable, context.Cause(s.alive))
		}
		answer = <-waiter
	}
	if answer.Error != nil {
		return nil, answer.Error.scrubbed(s.server)
	}
	return answer.Result, nil
}

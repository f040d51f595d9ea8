package listener

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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
	arrived      chan struct{} // batches has grown
	alive        context.Context
	end          context.CancelCauseFunc

	mutex   sync.Mutex
	batches []*Batch     // not yet yielded
	runs    map[int]*run // by partition
	lastID  uint64
	waiting map[uint64]func(json.RawMessage, error) // nil once the connection has ended
}

func subscribe(ctx context.Context, server *transport.Client, name string) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	conn, err := server.Socket(ctx, rpcPath, nil)
	if err != nil {
		return nil, explain(server, err)
	}
	conn.SetReadLimit(maxMessageBytes)
	s := &session{server: server, conn: conn, arrived: make(chan struct{}, 1), runs: map[int]*run{}, waiting: map[uint64]func(json.RawMessage, error){}}
	s.alive, s.end = context.WithCancelCause(context.Background())
	go func() {
		s.close(s.read())
		s.abandon()
	}()
	go func() { s.close(s.ping()) }()

	id, err := s.callWithFlag(ctx, "subscribe", name, true)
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
	unread := true
	s.mutex.Lock()
	for _, r := range s.runs {
		unread = unread && (r.void || r.unanswered == 0)
	}
	s.mutex.Unlock()
	_, _ = s.callWithFlag(ctx, "unsubscribe", s.subscription, unread) // Closing ends it too.
}

// callWithFlag leaves the flag out for a server of the first release, which refuses it.
func (s *session) callWithFlag(ctx context.Context, method, param string, flag bool) (json.RawMessage, error) {
	result, err := s.call(ctx, method, param, flag)
	if errors.Is(err, ErrInvalid) {
		return s.call(ctx, method, param)
	}
	return result, err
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
	var decoder decoder
	for {
		_, reader, err := s.conn.Reader(context.Background())
		if err != nil {
			return err
		}
		buffer.Reset()
		if _, err := buffer.ReadFrom(reader); err != nil {
			return err
		}
		m, err := decoder.decode(buffer.Bytes())
		switch {
		case err != nil:
			return fmt.Errorf("reading the server's message: %w", err)
		case m.Params.Error != nil:
			return m.Params.Error.scrubbed(s.server)
		case m.Params.Result != nil:
			s.receive(m.Params.Result)
		case m.Error != nil:
			s.resolve(m.ID, nil, m.Error.scrubbed(s.server))
		default:
			s.resolve(m.ID, m.Result, nil)
		}
	}
}

func (s *session) resolve(id uint64, result json.RawMessage, err error) {
	s.mutex.Lock()
	done := s.waiting[id]
	delete(s.waiting, id)
	s.mutex.Unlock()
	if done != nil {
		done(result, err)
	}
}

// abandon fails the requests that will get no answer.
func (s *session) abandon() {
	s.mutex.Lock()
	waiting := s.waiting
	s.waiting = nil
	s.mutex.Unlock()
	for _, done := range waiting {
		done(nil, s.lost())
	}
}

func (s *session) lost() error {
	return fmt.Errorf("the stream server is %w: %w", ErrUnavailable, context.Cause(s.alive))
}

// send makes a request, and calls done once with its outcome. Done must not block.
func (s *session) send(done func(json.RawMessage, error), method string, params ...any) {
	s.mutex.Lock()
	s.lastID++
	id, ended := s.lastID, s.waiting == nil
	if !ended {
		s.waiting[id] = done
	}
	s.mutex.Unlock()
	if ended {
		done(nil, s.lost())
		return
	}
	text, _ := encodeRequest(id, method, params...) // Strings and numbers always encode.
	// The write can wait only on a dead connection, which the pings close.
	if err := s.conn.Write(context.Background(), websocket.MessageText, text); err != nil {
		s.close(err)
	}
}

func (s *session) call(ctx context.Context, method string, params ...any) (json.RawMessage, error) {
	var result json.RawMessage
	outcome := make(chan error, 1)
	s.send(func(answer json.RawMessage, err error) {
		result = answer
		outcome <- err
	}, method, params...)
	if err := await(ctx, outcome); err != nil {
		return nil, err
	}
	return result, nil
}

func await(ctx context.Context, outcome <-chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

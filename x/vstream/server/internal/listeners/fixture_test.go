package listeners_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	token          = "a-token-for-the-tests"
	patience       = 2 * time.Minute
	maxConnections = 4
)

// flush is the values that streams get in one journal entry.
type flush map[string][]string

// history makes blocks at one height after another.
type history struct {
	Height  int64
	maker   blocktest.Maker
	parents map[string]string
}

// Fork makes a stream's first value in the next block go on from another's newest.
func (h *history) Fork(id, parent string) { h.parents = map[string]string{id: parent} }

func (h *history) Block(flushes ...flush) *archive.Block {
	all := make([]blocktest.Flush, len(flushes))
	for i, f := range flushes {
		for _, id := range slices.Sorted(maps.Keys(f)) {
			for _, value := range f[id] {
				all[i] = append(all[i], blocktest.Publication{ID: id, Value: []byte(value), Parent: h.parents[id]})
			}
		}
	}
	h.Height, h.parents = h.Height+1, nil
	return h.maker.Block(h.Height, all...)
}

// server is an engine behind its HTTP handler, on an archive that the test fills.
type server struct {
	*listener.Client
	history
	t        *testing.T
	location string
	config   listeners.Config
	archive  *archive.Archive
	engine   *listeners.Engine
	url      string
	stop     func()
	// searching says that backfill has not yet given up on missing blocks.
	searching bool
}

func newServer(t *testing.T, location string) *server {
	s := &server{t: t, location: location, config: listeners.Config{MaxListeners: 5, Interval: 50 * time.Millisecond}}
	s.start()
	return s
}

func (s *server) start() {
	t, quiet := s.t, slog.New(slog.DiscardHandler)
	a, err := archive.Open(t.Context(), s.location, quiet)
	require.NoError(t, err)
	s.config.Name = fmt.Sprintf("%p", s)
	engine := listeners.New(a, s.config)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	tokens := access.NewKeeper(a, token)
	running.Go(func() { engine.Run(ctx) })
	running.Go(func() { tokens.Run(ctx) })
	web := httptest.NewServer(listenerrpc.NewHandler(ctx, engine, listenerrpc.Config{
		Tokens: tokens, Origins: []string{"https://app.example"}, MaxConnections: maxConnections, PingInterval: 50 * time.Millisecond,
	}))
	s.archive, s.engine, s.url = a, engine, web.URL
	s.Client, err = listener.New(listener.Config{Servers: []string{web.URL}, Token: token})
	require.NoError(t, err)
	s.stop = sync.OnceFunc(func() {
		cancel()
		web.Close()
		running.Wait()
		require.NoError(t, a.Close())
	})
	t.Cleanup(s.stop)
}

func (s *server) restart() {
	s.stop()
	s.start()
}

func (s *server) update(write func(*archive.Tx) error) {
	s.t.Helper()
	require.NoError(s.t, s.archive.Update(s.t.Context(), write))
}

func (s *server) add(blocks ...*archive.Block) {
	s.t.Helper()
	for _, block := range blocks {
		require.NoError(s.t, block.Check())
	}
	s.update(func(tx *archive.Tx) error { return tx.AddBlocks(blocks...) })
	if state := s.archive.State(); state.Holes > state.Searched && !s.searching {
		s.update(func(tx *archive.Tx) error { return tx.MarkSearched(state.Holes) })
	}
}

func (s *server) publish(flushes ...flush) { s.add(s.Block(flushes...)) }

// create makes the listener "l", of the prefix a/.
func (s *server) create(fromHeight int64, options listener.Options) {
	s.t.Helper()
	_, err := s.Create(s.t.Context(), listener.Definition{Name: "l", Filters: prefix("a/"), FromHeight: fromHeight, Options: options})
	require.NoError(s.t, err)
}

func prefix(p string) []filter.Filter { return []filter.Filter{{Prefixes: []string{p}}} }

// await waits until the status of "l" meets a condition.
func (s *server) await(condition func(listener.Status) bool) listener.Status {
	s.t.Helper()
	return awaitStatus(s.t, s.Client, condition)
}

func (s *server) status() listener.Status {
	s.t.Helper()
	return s.await(func(listener.Status) bool { return true })
}

func awaitStatus(t *testing.T, c *listener.Client, condition func(listener.Status) bool) listener.Status {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		info, err := c.Get(t.Context(), "l")
		if err == nil && condition(info.Status) {
			return info.Status
		}
		require.True(t, time.Now().Before(deadline), "the status stays %+v (%v)", info.Status, err)
	}
}

func caughtUp(status listener.Status) bool { return status.Lag == 0 }

// peer speaks the wire protocol by itself, without the Go consumer.
type peer struct {
	t            *testing.T
	conn         *websocket.Conn
	subscription string
	unread       []wireMessage
}

type wireMessage struct {
	ID     json.RawMessage
	Result json.RawMessage
	Error  *listener.Error
	Method string
	Params struct {
		Subscription string
		Result       *listener.Batch
		Error        *listener.Error
	}
}

func dial(t *testing.T, url string, header http.Header) (*peer, int) {
	conn, response, err := websocket.Dial(t.Context(), url+listenerrpc.Path, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial does
	require.NotNil(t, response, "%v", err)
	if err != nil {
		return nil, response.StatusCode
	}
	conn.SetReadLimit(1 << 20)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &peer{t: t, conn: conn}, response.StatusCode
}

func (s *server) subscribe() *peer { return subscribe(s.t, s.url, token) }

// lose cuts off the only subscriber, and waits until the server knows.
func (s *server) lose(p *peer) {
	s.t.Helper()
	require.NoError(s.t, p.conn.CloseNow())
	s.await(func(status listener.Status) bool { return status.Subscribers == 0 })
}

func subscribe(t *testing.T, url, token string) *peer {
	p, status := dial(t, url, http.Header{"Authorization": {"Bearer " + token}})
	require.Equal(t, http.StatusSwitchingProtocols, status)
	result, err := p.call("vstream_subscribe", "l", true)
	require.NoError(t, err)
	require.Empty(t, p.unread, "a notification came before its subscription's ID")
	require.NoError(t, json.Unmarshal(result, &p.subscription))
	return p
}

func (p *peer) read() (m wireMessage) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	_, text, err := p.conn.Read(ctx)
	require.NoError(p.t, err)
	require.NoError(p.t, json.Unmarshal(text, &m))
	return m
}

func (p *peer) call(method string, params ...any) (json.RawMessage, error) {
	p.t.Helper()
	text, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": "x", "method": method, "params": params})
	require.NoError(p.t, err)
	require.NoError(p.t, p.conn.Write(p.t.Context(), websocket.MessageText, text))
	for {
		switch m := p.read(); {
		case m.Method != "":
			p.unread = append(p.unread, m)
		case m.Error != nil:
			return nil, m.Error
		default:
			return m.Result, nil
		}
	}
}

func (p *peer) notification() (m wireMessage) {
	p.t.Helper()
	if len(p.unread) == 0 {
		p.unread = append(p.unread, p.read())
	}
	m, p.unread = p.unread[0], p.unread[1:]
	require.Equal(p.t, "vstream_subscription", m.Method)
	require.Equal(p.t, p.subscription, m.Params.Subscription)
	return m
}

func (p *peer) next() *listener.Batch {
	p.t.Helper()
	batch := p.notification().Params.Result
	require.NotNil(p.t, batch)
	return batch
}

// expect takes a batch, and demands its delivery count and its values.
func (p *peer) expect(delivery int, want string) *listener.Batch {
	p.t.Helper()
	batch := p.next()
	require.Equal(p.t, want, values(batch))
	require.Equal(p.t, delivery, batch.Delivery)
	return batch
}

func (p *peer) answer(method string, batch *listener.Batch) error {
	p.t.Helper()
	result, err := p.call("vstream_"+method, p.subscription, batch.ID)
	if err == nil {
		require.Equal(p.t, "true", string(result))
	}
	return err
}

func (p *peer) ack(batch *listener.Batch) {
	p.t.Helper()
	require.NoError(p.t, p.answer("ack", batch))
}

func (p *peer) nack(batch *listener.Batch) {
	p.t.Helper()
	require.NoError(p.t, p.answer("nack", batch))
}

// take acknowledges batches until they have had as many values as wanted, and demands those.
func (p *peer) take(want string) {
	p.t.Helper()
	var got []string
	for len(got) < len(strings.Fields(want)) {
		batch := p.next()
		got = append(got, strings.Fields(values(batch))...)
		p.ack(batch)
	}
	require.Equal(p.t, want, strings.Join(got, " "))
}

// values shows a batch's notices, as a/x:2-3 or :5-6 for blocks, and then its values.
func values(batch *listener.Batch) string {
	var words []string
	for _, gap := range batch.Gaps {
		words = append(words, fmt.Sprintf("%s:%d-%d", gap.Stream, gap.FirstSequence+uint64(gap.FirstHeight), gap.LastSequence+uint64(gap.LastHeight)))
	}
	for _, entry := range batch.Entries {
		words = append(words, string(entry.Value))
	}
	return strings.Join(words, " ")
}

// closedURL returns the address of a server that hangs up on everything.
func closedURL(t *testing.T) string {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(web.Close)
	return web.URL
}

package subscribe

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	grpcencoding "google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const patience = 2 * time.Minute

type selfEncoding struct{ grpcencoding.CodecV2 }

func (selfEncoding) Marshal(message any) (mem.BufferSlice, error) {
	encoded, err := message.(interface{ Marshal() ([]byte, error) }).Marshal()
	return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
}

// fixture is a hub on a real archive, behind both transports.
type fixture struct {
	blocktest.Maker
	t        *testing.T
	ctx      context.Context
	archive  *archive.Archive
	hub      *Hub
	registry *prometheus.Registry
	stop     context.CancelFunc
	web      *httptest.Server
	address  string
}

func newFixture(t *testing.T, change func(*Limits)) *fixture {
	t.Parallel()
	limits := Limits{
		MaxSubscriptions: 100, MaxPerClient: 100, MaxCatchingUp: 8, MaxBehind: 1000, MaxAhead: 100,
		MaxRequestBytes: 2 << 20, CacheBytes: 64 << 20, StallTimeout: time.Hour, CheckpointInterval: time.Hour,
	}
	if change != nil {
		change(&limits)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	logger := slog.New(slog.DiscardHandler)
	a, err := archive.Open(ctx, filepath.Join(t.TempDir(), "archive.db"), logger)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	f := &fixture{t: t, ctx: ctx, archive: a, registry: prometheus.NewRegistry()}
	f.reach(1)
	f.hub = New(a, func() string { return "test" }, limits, f.registry, logger)
	running, stop := context.WithCancel(ctx)
	f.stop = stop
	go f.hub.Run(running)

	f.web = httptest.NewServer(f.hub)
	t.Cleanup(f.web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(grpc.ForceServerCodecV2(selfEncoding{grpcencoding.GetCodecV2("proto")}))
	serverv1.RegisterSubscriptionsServer(server, f.hub)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	f.address = listener.Addr().String()
	return f
}

func (f *fixture) add(blocks ...*archive.Block) {
	require.NoError(f.t, f.archive.Update(f.ctx, func(tx *archive.Tx) error { return tx.AddBlocks(blocks...) }))
}

// reach moves the archive over empty blocks.
func (f *fixture) reach(height int64) {
	position := f.archive.State().Position
	require.NoError(f.t, f.archive.Update(f.ctx, func(tx *archive.Tx) error { return tx.Complete("test", position, height) }))
}

// flushOf makes a flush of updates, each written ID=VALUE.
func flushOf(publications ...string) (flush blocktest.Flush) {
	for _, p := range publications {
		id, value, _ := strings.Cut(p, "=")
		flush = append(flush, blocktest.Publication{ID: id, Value: []byte(value)})
	}
	return flush
}

func (f *fixture) publish(height int64, publications ...string) {
	f.add(f.Block(height, flushOf(publications...)))
}

func (f *fixture) metric(name string) (sum float64) {
	families, err := f.registry.Gather()
	require.NoError(f.t, err)
	for _, family := range families {
		for _, m := range family.Metric {
			if family.GetName() == name {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func (f *fixture) await(metric string, value float64) {
	require.Eventually(f.t, func() bool { return f.metric(metric) == value }, patience, 5*time.Millisecond, metric)
}

type events struct {
	*http.Response
	reader *sse.Reader
	t      *testing.T
}

// request sends a POST if the text is an object, and otherwise a GET with that query.
func (f *fixture) request(text string, headers ...string) events {
	method, url, body := http.MethodGet, f.web.URL+"?"+text, ""
	if strings.HasPrefix(text, "{") {
		method, url, body = http.MethodPost, f.web.URL, text
	}
	req, err := http.NewRequestWithContext(f.ctx, method, url, strings.NewReader(body))
	require.NoError(f.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	res, err := f.web.Client().Do(req)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = res.Body.Close() })
	return events{res, sse.NewReader(res.Body), f.t}
}

func (e events) next() (string, []byte) {
	name, data, err := e.reader.Next()
	require.NoError(e.t, err)
	return name, data
}

func (e events) refused(status int, text string) {
	e.t.Helper()
	require.Equal(e.t, status, e.StatusCode, text)
	body, err := io.ReadAll(e.Body)
	require.NoError(e.t, err)
	require.Contains(e.t, string(body), text)
}

type stream struct {
	serverv1.Subscriptions_SubscribeClient
	t *testing.T
}

// subscribe uses a connection of its own, with the smallest flow-control window.
func (f *fixture) subscribe(request serverv1.SubscribeRequest, prefixes ...string) stream {
	conn, err := grpc.NewClient(f.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(1<<16))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	if len(prefixes) > 0 {
		request.Filters = append(request.Filters, &serverv1.Filter{Prefixes: prefixes})
	}
	s, err := serverv1.NewSubscriptionsClient(conn).Subscribe(f.ctx, &request)
	require.NoError(f.t, err)
	return stream{s, f.t}
}

// next describes the next message in a few words.
func (s stream) next() string {
	m, err := s.Recv()
	require.NoError(s.t, err)
	switch e, j, c, g := m.GetEntry(), m.GetJournal(), m.GetCell(), m.GetGap(); {
	case e != nil:
		return fmt.Sprintf("%s#%d %s %.20s %v", e.Stream, e.Sequence, e.Kind, e.Value, e.Filters)
	case j != nil:
		return fmt.Sprintf("journal#%d at %d: %d of %d", j.Sequence, j.Height, len(j.Leaves), j.LeafCount)
	case c != nil:
		return fmt.Sprintf("cell %s %s %.20s", c.Stream, c.Kind, c.Values)
	case g != nil:
		return fmt.Sprintf("gap #%d-%d at %d-%d", g.FirstJournalSequence, g.LastJournalSequence, g.FirstHeight, g.LastHeight)
	}
	return fmt.Sprintf("@%d", m.GetCheckpoint().Height)
}

func (s stream) expect(messages ...string) stream {
	s.t.Helper()
	for _, want := range messages {
		require.Equal(s.t, want, s.next())
	}
	return s
}

// end reads to the error that ends the stream.
func (s stream) end() (err error) {
	for err == nil {
		_, err = s.Recv()
	}
	return err
}

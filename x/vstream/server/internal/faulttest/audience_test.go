// Package faulttest has only tests. They put readers and servers behind nodes that lie and
// providers that refuse, and demand every entry once and in order.
package faulttest

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// audience is a test's readers, subscribers and listeners. Each takes its streams from the start,
// and must get every entry once and in order.
type audience struct {
	t *testing.T
	// isTrue reports whether an entry's value is the one that was published.
	isTrue  func(client.Entry) bool
	ctx     context.Context
	running sync.WaitGroup
	servers []*servertest.Server

	mu       sync.Mutex
	reached  map[string]uint64 // the last sequence, by consumer and stream
	problems []string
	shown    strings.Builder // all that was logged or reported
}

func newAudience(t *testing.T, isTrue func(client.Entry) bool) *audience {
	a := &audience{t: t, isTrue: isTrue, ctx: t.Context(), reached: map[string]uint64{}}
	t.Cleanup(func() {
		a.running.Wait()
		if t.Failed() {
			t.Logf("the logs begin:\n%.6000s", a.everythingShown())
		}
	})
	return a
}

func (a *audience) Write(text []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shown.Write(text)
}

func (a *audience) everythingShown() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shown.String()
}

func (a *audience) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (a *audience) complain(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.problems = append(a.problems, fmt.Sprintf(format, args...))
}

// honest returns settings under which it is a problem to call a source a liar.
func (a *audience) honest(config client.Config) client.Config {
	config.OnLiar = func(lie *client.VerificationError) { a.complain("an honest source is accused: %v", lie) }
	return config
}

// startServer starts a server whose logs and status the audience watches.
func (a *audience) startServer(config client.Config, edits ...func(*server.Config)) *servertest.Server {
	s := servertest.Start(a.t, config, append(edits, func(c *server.Config) { c.Logger = a.logger() })...)
	a.servers = append(a.servers, s)
	return s
}

func (a *audience) consume(name string, streams []string, entries iter.Seq2[client.Entry, error]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, stream := range streams {
		a.reached[name+" of "+stream] = 0
	}
	a.running.Go(func() {
		for entry, err := range entries {
			if err != nil {
				a.complain("the %s failed: %v", name, err)
				return
			}
			who := name + " of " + entry.Stream
			a.mu.Lock()
			last := a.reached[who]
			a.reached[who] = entry.Sequence
			a.mu.Unlock()
			if entry.Sequence != last+1 || !a.isTrue(entry) {
				a.complain("after entry %d, the %s got entry %d: %q", last, who, entry.Sequence, entry.Value)
			}
		}
		a.complain("the %s ended", name)
	})
}

// withClient dials once the entries are wanted, since dialling meets the faults too.
func (a *audience) withClient(config client.Config, read func(*client.Client) iter.Seq2[client.Entry, error]) iter.Seq2[client.Entry, error] {
	config.Logger = a.logger()
	return func(yield func(client.Entry, error) bool) {
		c, err := client.Dial(a.ctx, a.honest(config))
		if err != nil {
			yield(client.Entry{}, err)
			return
		}
		defer c.Close()
		read(c)(yield)
	}
}

func (a *audience) follow(name string, config client.Config, stream string) {
	a.consume(name, []string{stream}, a.withClient(config, func(c *client.Client) iter.Seq2[client.Entry, error] {
		return c.Since(a.ctx, client.Cursor{Stream: stream})
	}))
}

func (a *audience) subscribe(config client.Config, streams []string) {
	a.consume("subscriber", streams, a.withClient(config, func(c *client.Client) iter.Seq2[client.Entry, error] {
		return func(yield func(client.Entry, error) bool) {
			c.Subscribe(a.ctx, []filter.Filter{{Streams: streams}}, client.StartAt(1))(
				func(match client.Match, err error) bool { return yield(match.Entry, err) })
		}
	}))
}

// listen consumes a new listener. A listener verifies nothing, so it shows what the archive holds.
func (a *audience) listen(s *servertest.Server, streams []string) {
	token, err := os.ReadFile(s.Config.Listeners.TokenFile)
	require.NoError(a.t, err)
	c, err := listener.New(listener.Config{Servers: []string{s.URL()}, Token: string(token), Logger: a.logger()})
	require.NoError(a.t, err)
	_, err = c.Create(a.ctx, listener.Definition{
		Name: "all", Filters: []filter.Filter{{Streams: streams}},
		Options: listener.Options{OnGap: listener.Report, AckTimeout: listener.Duration(servertest.Patience)},
	})
	require.NoError(a.t, err)
	a.consume("listener", streams, func(yield func(client.Entry, error) bool) {
		for batch, err := range c.Consume(a.ctx, "all") {
			if err == nil && len(batch.Gaps) > 0 {
				err = fmt.Errorf("a gap: %+v", batch.Gaps)
			}
			if err == nil {
				err = batch.Ack(a.ctx)
			}
			if err != nil {
				yield(client.Entry{}, err)
				return
			}
			for _, entry := range batch.Entries {
				if !yield(entry, nil) {
					return
				}
			}
		}
	})
}

// attend puts a reader, a subscriber and a listener behind a server.
func (a *audience) attend(s *servertest.Server, streams []string) {
	a.follow("server's reader", s.Reader(), streams[0])
	a.subscribe(s.Reader(), streams)
	a.listen(s, streams)
}

// await returns once everyone has every entry through a sequence, and no archive lacks anything.
func (a *audience) await(sequence int) {
	a.t.Helper()
	for deadline := time.Now().Add(servertest.Patience); ; time.Sleep(100 * time.Millisecond) {
		var behind []string
		a.mu.Lock()
		problems := a.problems
		for who, reached := range a.reached {
			if reached < uint64(sequence) {
				behind = append(behind, fmt.Sprintf("the %s is at %d", who, reached))
			}
		}
		a.mu.Unlock()
		require.Empty(a.t, problems)
		for _, s := range a.servers {
			status := s.Status()
			if status.Problem != "" {
				fmt.Fprintln(a, "status:", status.Problem)
			}
			require.True(a.t, isWhole(status), "the archive lacks something: %v", status)
		}
		if len(behind) == 0 {
			return
		}
		require.True(a.t, time.Now().Before(deadline), "gave up waiting for entry %d: %q", sequence, behind)
	}
}

// requireHidden demands that no log, error, status or metric has shown a secret.
func (a *audience) requireHidden(secret string) {
	a.t.Helper()
	for _, s := range a.servers {
		for _, path := range []string{"/v1/status", "/readyz", "/metrics"} {
			res, err := http.Get(s.URL() + path)
			require.NoError(a.t, err)
			_, err = io.Copy(a, res.Body)
			require.NoError(a.t, err)
			require.NoError(a.t, res.Body.Close())
		}
	}
	for line := range strings.Lines(a.everythingShown()) {
		require.NotContains(a.t, line, secret)
	}
}

// sideBySide runs subtests that mostly wait, more at once than t.Parallel would.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	places := make(chan struct{}, 12)
	for name, test := range tests {
		running.Go(func() {
			places <- struct{}{}
			defer func() { <-places }()
			t.Run(name, test)
		})
	}
	running.Wait()
}

func isWhole(status *serverv1.StatusResponse) bool { return status.MissingEntries+status.Gaps == 0 }

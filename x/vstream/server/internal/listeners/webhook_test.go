package listeners_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/webhook"
)

// endpoint is a webhook's, at which each request waits for the test to answer it.
type endpoint struct {
	*httptest.Server
	t        *testing.T
	requests chan *hookRequest
	diverted atomic.Int32
}

type hookRequest struct {
	listener.Batch
	Listener string
	id       string
	raw      []byte
	status   chan int
}

func newEndpoint(t *testing.T) *endpoint {
	e := &endpoint{t: t, requests: make(chan *hookRequest, 100)}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			e.diverted.Add(1)
			return
		}
		request := &hookRequest{id: r.Header.Get("Webhook-Id"), status: make(chan int, 1)}
		request.raw, _ = httputil.DumpRequest(r, true)
		if body, err := io.ReadAll(r.Body); err != nil || !assert.NoError(t, json.Unmarshal(body, request)) {
			return
		}
		e.requests <- request
		select {
		case status := <-request.status:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) next() *hookRequest {
	e.t.Helper()
	select {
	case request := <-e.requests:
		return request
	case <-time.After(patience):
		require.FailNow(e.t, "no request came")
		return nil
	}
}

// answer demands a request's values, and gives it a status, or with 0 none.
func (e *endpoint) answer(want string, status int) *hookRequest {
	e.t.Helper()
	request := e.next()
	if require.Equal(e.t, want, values(&request.Batch)); status != 0 {
		request.status <- status
	}
	return request
}

func (s *server) allow(hosts ...string) {
	s.t.Helper()
	var err error
	s.config.WebhookAllow, err = webhook.ParseAllowList(hosts)
	require.NoError(s.t, err)
	s.restart()
}

func (s *server) awaitError(text string) listener.Status {
	s.t.Helper()
	return s.await(func(status listener.Status) bool { return strings.Contains(status.LastError, text) })
}

func hooked(url string) listener.Options {
	return listener.Options{Webhook: listener.Webhook{URL: url}, RetryDelay: quickly, MaxRetryDelay: quickly, AckTimeout: listener.Duration(time.Hour)}
}

func testWebhook(t *testing.T, s *server) {
	e := newEndpoint(t)
	s.allow("127.0.0.1")
	s.publish(flush{"a/x": {"1", "2", "3"}})
	options := hooked(e.URL + "/hook?key=s3cr3t")
	options.BatchSize, options.Window, options.MaxDeliveries = 1, 8, 2
	s.create(0, options)

	first := e.answer("1", http.StatusPermanentRedirect)
	require.Equal(t, "l", first.Listener)
	require.Equal(t, "sequence 1 of a/x: webhook: HTTP 308, and redirects are not followed", s.awaitError("308").LastError)
	for _, outage := range []int{http.StatusFound, http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusUnauthorized} {
		require.Equal(t, first.id, e.answer("1", outage).id)
	}
	e.answer("1", 0)
	e.CloseClientConnections()
	e.answer("1", http.StatusNoContent)
	require.NotEqual(t, first.id, e.answer("2", http.StatusUnprocessableEntity).id)
	e.answer("2", http.StatusInternalServerError)
	e.answer("3", 0)
	require.Equal(t, []string{"1: 2 (webhook: the endpoint rejected it with HTTP 500)"}, s.parked())
	require.Zero(t, e.diverted.Load())

	s.restart()
	e.answer("3", http.StatusOK)
	require.Empty(t, s.await(caughtUp).LastError)
	for _, err := range s.Consume(t.Context(), "l") {
		require.ErrorIs(t, err, listener.ErrConflict)
	}

	s.change(listener.Update{Options: listener.OptionsUpdate{AckTimeout: new(5 * quickly)}})
	s.publish(flush{"a/x": {"4"}})
	status := s.await(func(status listener.Status) bool { return status.Redeliveries > 12 })
	require.Equal(t, "sequence 4 of a/x: webhook: no answer within the ack time-out of 50ms", status.LastError)
	s.change(listener.Update{Options: listener.OptionsUpdate{Webhook: new(listener.Webhook), AckTimeout: new(listener.Duration(time.Hour))}})
	require.Equal(t, "4", values(s.subscribe().next()))
}

func testWebhookPartitions(t *testing.T, s *server) {
	e, streams := newEndpoint(t), streamsOf(2)
	s.allow("127.0.0.0/8")
	s.publish(flush{streams[0]: {"1", "2"}, streams[1]: {"1", "2"}})
	options := hooked(e.URL)
	options.BatchSize, options.Partitions = 1, 2
	s.create(0, options)
	slow, quick := e.answer("1", 0), e.answer("1", http.StatusOK)
	require.Equal(t, quick.Partition, e.answer("2", http.StatusOK).Partition)
	slow.status <- http.StatusOK
	e.answer("2", http.StatusOK)
	s.await(caughtUp)
}

func TestWebhookAllowList(t *testing.T) {
	t.Parallel()
	s, e := newServer(t, dbtest.SQLite(t)), newEndpoint(t)
	byName := strings.Replace(e.URL, "127.0.0.1", "localhost", 1)
	s.publish(flush{"a/x": {"1"}})
	refused := func(url, reason string) {
		t.Helper()
		_, err := s.Create(t.Context(), listener.Definition{Name: "l", Filters: prefix("a/"), Options: hooked(url)})
		require.ErrorIs(t, err, listener.ErrInvalid)
		require.ErrorContains(t, err, reason)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
	refused(e.URL+"/s3cr3t", "--webhook-allow")
	s.allow("127.0.0.2", "127.0.0.1:1")
	refused(e.URL, "--webhook-allow")
	refused(byName, "--webhook-allow")

	s.allow("localhost")
	refused(strings.Replace(byName, "//", "//me:s3cr3t@", 1), "no user or password")
	refused("localhost/s3cr3t", "must be a URL")
	s.create(0, hooked(byName+"/s3cr3t"))
	e.answer("1", http.StatusOK)
	s.await(caughtUp)

	// The URL is stored, so now only the check of the dialled address stands in its way.
	s.allow("127.0.0.2")
	s.publish(flush{"a/x": {"2"}})
	require.NotContains(t, s.awaitError("webhook-allow does not allow").LastError, "s3cr3t")
	require.Empty(t, e.requests)
	s.allow(strings.TrimPrefix(e.URL, "http://"))
	e.answer("2", http.StatusOK)
}

func TestWebhookSignatures(t *testing.T) {
	t.Parallel()
	verifier := filepath.Join(t.TempDir(), "verifier")
	output, err := exec.Command("go", "build", "-C", filepath.Join("testdata", "verifier"), "-o", verifier).CombinedOutput()
	require.NoError(t, err, "%s", output)
	verifies := func(secret string, request []byte) bool {
		cmd := exec.Command(verifier, secret)
		cmd.Stdin = bytes.NewReader(request)
		return cmd.Run() == nil
	}
	s, e := newServer(t, dbtest.SQLite(t)), newEndpoint(t)
	s.allow("127.0.0.1")
	s.publish(flush{"a/x": {"é\"1"}})
	d := listener.Definition{Name: "l", Filters: prefix("a/"), Options: hooked(e.URL)}
	created, err := s.Create(t.Context(), d)
	require.NoError(t, err)
	first := e.answer("é\"1", http.StatusOK)
	require.True(t, verifies(created.WebhookSecret, first.raw))
	require.False(t, verifies(created.WebhookSecret, bytes.Replace(first.raw, []byte(`"sequence":1`), []byte(`"sequence":2`), 1)))
	require.False(t, verifies(webhook.NewSecret(), first.raw))
	s.await(caughtUp)

	definition, err := json.Marshal(d)
	require.NoError(t, err)
	for _, request := range [][2]string{
		{"createListener", "[" + string(definition) + "]"},
		{"getListener", `["l"]`},
		{"listListeners", `[]`},
		{"updateListener", `["l",{"options":{"webhook":{"url":"` + e.URL + `/moved"}},"reset":0}]`},
	} {
		_, response := s.post(token, call(request[0], request[1]))
		require.Contains(t, response, e.URL)
		require.NotContains(t, response, "whsec_", "the secret is shown once")
	}
	again := e.answer("é\"1", http.StatusOK)
	require.True(t, verifies(created.WebhookSecret, again.raw))
	require.NotEqual(t, first.id, again.id, "a receiver must not take a reset for a retry")
	s.await(caughtUp)

	s.change(listener.Update{Options: listener.OptionsUpdate{Webhook: new(listener.Webhook)}})
	renewed := s.change(listener.Update{Options: listener.OptionsUpdate{Webhook: &d.Options.Webhook}}).WebhookSecret
	require.NotEqual(t, created.WebhookSecret, renewed)
	s.publish(flush{"a/x": {"2"}})
	require.True(t, verifies(renewed, e.answer("2", http.StatusOK).raw))
}

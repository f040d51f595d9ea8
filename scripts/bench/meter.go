package main

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// meter is a proxy in front of a node or a stream server. It passes replies on undecoded, so
// that it adds little to a time.
type meter struct {
	requests  atomic.Uint64
	bytes     atomic.Uint64 // of the replies' bodies
	wire      atomic.Uint64 // all that crosses its connections, in both directions
	pathPages atomic.Uint64 // requests for a page of history with its path
	callers   sync.Map      // the address of each connection that made a request

	hideLog   bool // keeps the reader from asking for the log's head, so that it walks
	proxy     *httptest.Server
	transport *http.Transport
	next      http.Handler
}

// startMeter puts a meter before a reader's one source.
func startMeter(config *client.Config) *meter {
	sources := &config.Nodes
	if len(config.Servers) > 0 {
		sources = &config.Servers
	}
	upstream := &url.URL{Scheme: "http", Host: strings.TrimPrefix((*sources)[0], "http://")}
	m := &meter{transport: &http.Transport{MaxIdleConnsPerHost: 16, DisableCompression: true}}
	m.next = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }, Transport: m.transport, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	m.proxy = httptest.NewUnstartedServer(m)
	m.proxy.Listener = countingListener{m.proxy.Listener, &m.wire}
	m.proxy.Start()
	*sources = []string{m.proxy.URL}
	return m
}

func (m *meter) close() {
	m.proxy.Close()
	m.transport.CloseIdleConnections()
}

func (m *meter) reset() {
	m.requests.Store(0)
	m.wire.Store(0)
	m.callers.Clear()
}

func (m *meter) connections() (count int) {
	for range m.callers.Range {
		count++
	}
	return count
}

// withMeter calls use with the configuration of a reader that goes through a new meter.
func withMeter(config client.Config, hideLog bool, use func(client.Config, *meter) error) error {
	m := startMeter(&config)
	defer m.close()
	m.hideLog = hideLog
	return use(config, m)
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	m.callers.Store(r.RemoteAddr, true)
	var (
		proofs  serverv1.ProofsRequest
		history serverv1.HistoryRequest
	)
	body, err := io.ReadAll(r.Body)
	switch {
	case err != nil:
	case r.URL.Path == "/v1/proofs" && m.hideLog && proofs.Unmarshal(body) == nil:
		proofs.Log = false
		body, err = proofs.Marshal()
	case r.URL.Path == "/v1/history" && (r.Method == http.MethodGet || history.Unmarshal(body) == nil && history.LogSize > 0):
		m.pathPages.Add(1)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	m.next.ServeHTTP(countingWriter{w, &m.bytes}, r)
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Uint64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count.Add(uint64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (w countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type countingListener struct {
	net.Listener
	count *atomic.Uint64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.count}, err
}

type countingConn struct {
	net.Conn
	count *atomic.Uint64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.count.Add(uint64(n))
	return n, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.count.Add(uint64(len(p)))
	return c.Conn.Write(p)
}

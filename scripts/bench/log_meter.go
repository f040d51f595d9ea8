package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// meter is a proxy in front of a stream server. It passes replies on undecoded, so that it
// adds little to a time.
type meter struct {
	requests  atomic.Uint64
	bytes     atomic.Uint64 // of the replies' bodies
	pathPages atomic.Uint64 // requests for a page of history with its path

	hideLog bool // keeps the reader from asking for the log's head, so that it walks
	next    http.Handler
}

// withMeter calls use with the configuration of a reader that goes through a new meter.
func withMeter(config client.Config, hideLog bool, use func(client.Config, *meter) error) error {
	upstream, err := url.Parse(config.Servers[0])
	if err != nil {
		return err
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16, DisableCompression: true}
	defer transport.CloseIdleConnections()
	m := &meter{hideLog: hideLog, next: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }, Transport: transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}}
	proxy := httptest.NewServer(m)
	defer proxy.Close()
	config.Servers = []string{proxy.URL}
	return use(config, m)
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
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
	case r.URL.Path == "/v1/history" && history.Unmarshal(body) == nil && history.LogSize > 0:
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

// Package faultproxy is a proxy in front of a CometBFT node's JSON-RPC that lags,
// prunes, stalls, drops, reorders and lies on command. Faults are switched at run
// time, from Go or through a control endpoint, and counted when they fire, so that
// a test can show that its fault happened.
//
// It also plays a provider, with rate limits, keys, caches and error pages: see [TooManyRequests],
// [RateError] and [RequireKey]. Every reader has to pass the cases in testdata/suite.json.
// Every publisher has to pass those in testdata/write-suite.json: see [LoseTx].
//
// Faults apply to JSON-RPC over HTTP POST, batches included, and to events on
// /websocket. The node's GET routes are passed on untouched.
//
// In front of a stream server's HTTP port, it also lies in subscriptions with proof
// material (see [ChangeEntry]), and tells the lies about cells, proofs and headers in
// answer to protobuf requests. A cell of history then counts as an unproved answer at
// its own height. [OtherStore] needs a node. For lies about paths, ancestries and the log,
// see [ChangeLeafPath], [OtherParent] and [ChangeLog].
package faultproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// Proxy is a running proxy. Its methods are safe for concurrent use.
type Proxy struct {
	upstreams []string
	client    *http.Client
	server    *http.Server
	url       string
	ctx       context.Context // ends at Close
	cancel    context.CancelFunc

	mu      sync.Mutex
	faults  map[Name]*activeFault
	counts  Counts
	turn    int
	sockets map[*socket]struct{}
}

// Counts says what a proxy has seen. The calls that it makes itself are not counted.
type Counts struct {
	// Requests counts HTTP requests, WebSocket handshakes included and CORS preflights not.
	Requests int `json:"requests"`
	// Calls counts JSON-RPC calls by method, and queries also by path.
	Calls map[string]int `json:"calls"`
	// Fired counts the times that each fault made a difference.
	Fired map[Name]int `json:"fired"`
}

// Start runs a proxy for the nodes at these URLs on a free loopback port, until the test ends.
func Start(tb testing.TB, upstreams ...string) *Proxy {
	tb.Helper()
	p, err := Listen(0, upstreams...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Listen runs a proxy on a loopback port, or on a free one if port is 0, until [Proxy.Close].
func Listen(port int, upstreams ...string) (*Proxy, error) {
	if len(upstreams) == 0 {
		return nil, errors.New("faultproxy: give the URL of at least one node")
	}
	p := &Proxy{
		client:  &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}},
		faults:  map[Name]*activeFault{},
		sockets: map[*socket]struct{}{},
	}
	for _, upstream := range upstreams {
		u, err := url.Parse(strings.Replace(upstream, "tcp://", "http://", 1))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("faultproxy: %q is not a node's URL, such as http://127.0.0.1:26657", upstream)
		}
		p.upstreams = append(p.upstreams, strings.TrimSuffix(u.String(), "/"))
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, fmt.Errorf("faultproxy: %w", err)
	}
	p.ResetCounts()
	p.url = "http://" + listener.Addr().String()
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = p.server.Serve(listener) }()
	return p, nil
}

// URL returns the address to use in place of the node's.
func (p *Proxy) URL() string { return p.url }

// Close stops the proxy and ends its connections.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.server.Close()
	p.client.CloseIdleConnections()
}

// Set switches faults on, each in place of any with its name. It panics if one is invalid.
func (p *Proxy) Set(faults ...Fault) {
	if err := p.set(faults); err != nil {
		panic(fmt.Errorf("faultproxy: %w", err))
	}
}

func (p *Proxy) set(faults []Fault) error {
	for _, f := range faults {
		if err := f.validate(); err != nil {
			return err
		}
	}
	for _, f := range faults {
		p.mu.Lock()
		p.remove(f.Name)
		active := activate(f)
		p.faults[f.Name] = active
		open := maps.Clone(p.sockets)
		p.mu.Unlock()

		for s := range open {
			if f.Name == DropConnection && f.selects(socketCall) && p.fire(active) {
				s.cancel()
			}
		}
	}
	return nil
}

// Clear switches the named faults off, or all if none is named. Counts are kept.
func (p *Proxy) Clear(names ...Name) {
	if len(names) == 0 {
		names = Names()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		p.remove(name)
	}
}

func (p *Proxy) remove(name Name) {
	if f := p.faults[name]; f != nil {
		close(f.cleared)
		delete(p.faults, name)
	}
}

// Fired returns how many times a fault has made a difference.
func (p *Proxy) Fired(name Name) int { return p.Counts().Fired[name] }

// Counts returns the counts since the start or [Proxy.ResetCounts].
func (p *Proxy) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Counts{Requests: p.counts.Requests, Calls: maps.Clone(p.counts.Calls), Fired: maps.Clone(p.counts.Fired)}
}

// ResetCounts sets all counts to zero.
func (p *Proxy) ResetCounts() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts = Counts{Calls: map[string]int{}, Fired: map[Name]int{}}
}

func (p *Proxy) count(requests int, calls []*call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Requests += requests
	for _, c := range calls {
		p.counts.Calls[c.Method]++
		if c.query.Path != "" {
			p.counts.Calls[c.query.Path]++
		}
	}
}

// active returns the named fault if it is on and selects one of the calls.
func (p *Proxy) active(name Name, calls ...*call) *activeFault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.faults[name]; f != nil {
		for _, c := range calls {
			if f.selects(c) {
				return f
			}
		}
	}
	return nil
}

// fire gives a fault a chance, and reports whether its Skip and Times let it take it.
func (p *Proxy) fire(f *activeFault) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.chances++
	if f.chances <= f.Skip || f.Times > 0 && f.chances > f.Skip+f.Times {
		return false
	}
	if f.chances == f.Skip+1 && f.ForMillis > 0 {
		time.AfterFunc(time.Duration(f.ForMillis)*time.Millisecond, func() { p.expire(f) })
	}
	p.counts.Fired[f.Name]++
	return true
}

// expire switches a fault off, unless another has taken its place.
func (p *Proxy) expire(f *activeFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults[f.Name] == f {
		p.remove(f.Name)
	}
}

// strike returns the named fault if it fires on a request with these calls.
func (p *Proxy) strike(name Name, calls ...*call) *activeFault {
	for _, c := range calls {
		if f := p.active(name, c); f != nil && f.coversHeight(c.height) {
			if p.fire(f) {
				return f
			}
			break
		}
	}
	return nil
}

func (p *Proxy) upstream(calls ...*call) string {
	if f := p.strike(BalanceAtRandom, calls...); f != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.upstreams[f.random.IntN(len(p.upstreams))]
	}
	if len(p.upstreams) == 1 || p.strike(Balance, calls...) == nil {
		return p.upstreams[0]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turn++
	return p.upstreams[p.turn%len(p.upstreams)]
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, millis int) bool {
	select {
	case <-time.After(time.Duration(millis) * time.Millisecond):
		return true
	case <-ctx.Done():
		return false
	}
}

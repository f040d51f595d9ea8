package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

type serverParams struct {
	Chain int
	Node  string
	// URL is that of a stopped server, whose port this one takes.
	URL string
	// MaxBehind replaces the default limit on how far back a subscription starts.
	MaxBehind int64
	// PollMillis replaces the time between polls of the node.
	PollMillis int64
}

// server starts a stream server with an empty archive, and returns its URL.
func (h *harness) server(p serverParams) string {
	home, err := os.MkdirTemp("", "vstream-harness-")
	check(err)
	h.Cleanup(func() { _ = os.RemoveAll(home) })

	chain := h.chains[p.Chain]
	height, hash := chain.TrustRoot(0)
	config := server.DefaultConfig(home)
	config.Reader = client.Config{
		Nodes:          []string{p.Node},
		Trust:          client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash},
		PollInterval:   time.Duration(cmp.Or(p.PollMillis, 50)) * time.Millisecond,
		RequestTimeout: time.Minute,
	}
	config.HTTPAddress, config.GRPCAddress = "127.0.0.1:0", "127.0.0.1:0"
	if p.URL != "" {
		config.HTTPAddress = strings.TrimPrefix(p.URL, "http://")
	}
	config.Subscriptions.MaxBehind = cmp.Or(p.MaxBehind, config.Subscriptions.MaxBehind)
	config.Logger = slog.New(slog.DiscardHandler)
	s, err := server.Start(context.Background(), config)
	check(err)
	h.Cleanup(func() { _ = s.Close() })
	h.servers[s.URL()] = s
	return s.URL()
}

func (h *harness) stop(url string) bool {
	check(h.servers[url].Close())
	return true
}

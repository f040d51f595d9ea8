package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// victim is the server under a load, which began at a height.
type victim struct {
	url, grpc string
	height    int64
}

// publicLoad is many clients that each repeat a visit, and ignore Retry-After. A visit
// returns nil if it reached the server.
type publicLoad struct {
	name        string
	clients     int
	visit       func(ctx context.Context, at victim, client int) error
	emptyValues int // in the first block
}

var (
	loadClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	mebibyte   = strings.Repeat(" ", 1<<20)
)

// The huge blocks come last, since every later server would have to ingest them.
var publicLoads = []publicLoad{
	{name: "many_filters", clients: 16, visit: posting("/v1/subscribe", `{"filters":[`+strings.Repeat("{},", 666_000)+"{}]}")},
	{name: "many_ids", clients: 50, visit: posting("/v1/heads", `{"ids":[`+strings.Repeat(`"",`, 349_000)+`""]}`)},
	{name: "many_ids_grpc", clients: 50, visit: callingWithManyIDs()},
	{name: "unfinished_bodies", clients: 1000, visit: neverFinishing},
	{name: "history_pages", clients: 200, visit: func(ctx context.Context, at victim, _ int) error {
		return fetchAll(ctx, http.MethodGet, at.url+"/v1/history?forward=true&sequence=1&max_bytes=3145728&stream="+bulkStream, "")
	}},
	{name: "old_proofs", clients: 500, visit: askingForOldProofs},
	{name: "million_values", clients: 1, visit: subscribing, emptyValues: 1_000_000},
	{name: "ten_million_values", clients: 1, visit: subscribing, emptyValues: 10_000_000},
}

func fetchAll(ctx context.Context, method, url, body string) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	res, err := loadClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body) // the context may end first
	return nil
}

func posting(path, body string) func(context.Context, victim, int) error {
	return func(ctx context.Context, at victim, _ int) error {
		return fetchAll(ctx, http.MethodPost, at.url+path, body)
	}
}

// subscribing reads over half a million entries of a huge block, which is twice what the cache holds.
func subscribing(ctx context.Context, at victim, _ int) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(at.url, "/v1/subscribe?prefix=huge/&from_height=", at.height), nil)
	if err != nil {
		return err
	}
	res, err := loadClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.CopyN(io.Discard, res.Body, 128<<20)
	return err
}

func callingWithManyIDs() func(context.Context, victim, int) error {
	request := []byte(strings.Repeat("\x0a\x00", 1<<19))
	return func(ctx context.Context, at victim, _ int) error {
		conn, err := grpc.NewClient(at.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		err = conn.Invoke(ctx, "/vstream.server.v1.Archive/Heads", request, new([]byte), grpc.ForceCodecV2(rawCodec{}))
		if err != nil && strings.Contains(err.Error(), "items") {
			return nil
		}
		return err
	}
}

// askingForOldProofs makes up the streams, so that no proof is cached.
func askingForOldProofs(ctx context.Context, at victim, client int) error {
	return fetchAll(ctx, http.MethodGet, fmt.Sprintf("%s/v1/proofs?height=%d&ids=%s&ids=no/%s", at.url, 4+client%(oldBlocks/2), bulkStream, rand.Text()), "")
}

// neverFinishing sends all but a byte of a body, and then keeps the connection.
func neverFinishing(ctx context.Context, at victim, _ int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(at.url, "http://"))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err = fmt.Fprintf(conn, "POST /v1/heads HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n", len(mebibyte)); err == nil {
		_, _ = io.Copy(conn, strings.NewReader(mebibyte[1:])) // the server may end it first
	}
	<-ctx.Done()
	return err
}

func publishEmpty(ctx sdk.Context, chain *simulated, values int) (err error) {
	publisher := chain.Publisher("huge")
	for i := 0; i < values/types.MaxCellValues && err == nil; i++ {
		_, err = publisher.UpdateState(ctx, fmt.Sprint(i), nil, make([][]byte, types.MaxCellValues-1)...)
	}
	return err
}

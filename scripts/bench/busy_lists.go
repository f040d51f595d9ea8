package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const listedStreams = 1000

// completeList sets a proved list, from a node and from a server, beside the server's unproved listing.
func completeList(ctx context.Context, r *report) error {
	return withCrowd(ctx, oneValidator(), listedStreams, func(chain *simulated, server client.Config) error {
		measure := func(name string, config client.Config, list func(reader *client.Client, url string) (int, error)) error {
			return withMeteredReader(ctx, config, func(reader *client.Client, m *meter) error {
				costs, err := fastest(ctx, 5, func() (cost, error) {
					chain.Advance(1) // so that the server has nothing cached
					if _, err := reader.Provable(ctx); err != nil {
						return cost{}, err
					}
					m.reset()
					return timed(func() error {
						count, err := list(reader, m.proxy.URL)
						return errors.Join(err, expectCount("listed streams", count, listedStreams))
					})
				})
				if err == nil {
					r.add("busy_list_"+name+"_requests", float64(m.requests.Load()), noTarget)
					r.add("busy_list_"+name+"_kb", ratio(m.wire.Load(), 1000), noTarget)
					r.add("busy_list_"+name+"_ms", ratio(costs[0].time, time.Millisecond), noTarget)
				}
				return err
			})
		}
		proved := func(reader *client.Client, _ string) (int, error) {
			snapshot, err := reader.List(ctx, []string{crowdPrefix})
			if err != nil {
				return 0, err
			}
			return len(snapshot.Streams()), nil
		}
		return errors.Join(measure("node", chain.reader, proved), measure("server", server, proved),
			measure("unproved", server, func(_ *client.Client, url string) (int, error) { return unprovedListing(ctx, url) }))
	})
}

func unprovedListing(ctx context.Context, url string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(url, "/v1/streams?prefix=", crowdPrefix, "&limit=", listedStreams), nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Accept", "application/x-protobuf")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	var listing serverv1.StreamsResponse
	body, err := io.ReadAll(res.Body)
	err = errors.Join(err, listing.Unmarshal(body))
	return len(listing.Streams), err
}

// manyBacklogs compares the heap for 20 backlogs from a node, each of one memory budget, with that for one.
func manyBacklogs(ctx context.Context, r *report) error {
	const streams, cells = 20, entriesThatFit / memoryCellValues
	chain := newSimulated()
	defer chain.close()
	for range cells {
		chain.publishToAll(streams, slices.Repeat([][]byte{bytes.Repeat([]byte("v"), memoryValueBytes)}, memoryCellValues)...)
	}
	chain.Advance(1)
	job := heapJob{Node: chain.reader.Nodes[0], Trust: chain.reader.Trust, Cursors: []client.Cursor{{Stream: crowdID(0)}}, Entries: cells * memoryCellValues}
	one, err := peakHeapOf(ctx, job)
	if err != nil {
		return err
	}
	for i := 1; i < streams; i++ {
		job.Cursors = append(job.Cursors, client.Cursor{Stream: crowdID(i)})
	}
	all, err := peakHeapOf(ctx, job)
	if err == nil {
		r.add("busy_backlogs_memory_growth_20x", ratio(all, one), noTarget)
		r.add("busy_backlogs_peak_mib", ratio(all, 1<<20), noTarget)
	}
	return err
}

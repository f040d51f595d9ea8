package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

const jsBenchScript = "x/vstream/client/js/scripts/bench.js"

// jsSuite runs the chain and the server here, and the TypeScript client in Node.
func jsSuite(ctx context.Context, r *report) error {
	if _, err := outputOf(ctx, "make", "build-js"); err != nil {
		return fmt.Errorf("this suite needs Node and npm, and runs from the repository's root: %w", err)
	}
	return withBacklog(ctx, func(network *localnet.Network) error {
		return withArchive(ctx, readerConfig(network, network.RPC), backlogCells, func(s *server.Server) error {
			return jsFigures(ctx, r, network, s)
		})
	})
}

func jsFigures(ctx context.Context, r *report, network *localnet.Network, s *server.Server) error {
	trust := map[string]any{"chainId": network.ChainID(), "height": network.TrustHeight, "hash": hex.EncodeToString(network.TrustHash)}
	job, err := json.Marshal(map[string]any{"server": s.URL(), "node": network.RPC, "trust": trust, "stream": ticker.Stream, "cells": backlogCells})
	if err != nil {
		return err
	}
	printed, err := outputOf(ctx, "node", jsBenchScript, string(job))
	if err != nil {
		return err
	}
	var measured struct{ BundleBytes, VerifiedMillis, UnverifiedMillis float64 }
	if err := json.Unmarshal(printed, &measured); err != nil {
		return fmt.Errorf("the output of %s: %w", jsBenchScript, err)
	}
	r.add("js_bundle_kib", measured.BundleBytes/1024, atMost(60))
	r.add("js_catchup_speedup", measured.UnverifiedMillis/measured.VerifiedMillis, atLeast(10))
	r.add("js_catchup_cell_us", measured.VerifiedMillis*1000/backlogCells, noTarget)
	r.add("js_unverified_cell_us", measured.UnverifiedMillis*1000/backlogCells, noTarget)
	return nil
}

// outputOf runs a program and returns what it printed. Its complaints go to standard error.
func outputOf(ctx context.Context, program string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = os.Stderr
	printed, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, args[0], err, printed)
	}
	return printed, nil
}

package clitest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/vstream-zone/vstream/testutil/internal/ports"
)

// Dev is a running "vstreamd dev". Its CLI runs other commands against the same home.
type Dev struct {
	CLI
	// Process is the current run of the chain.
	Process *Process
	// PortBase is the --port-base, which stays reserved until the test ends.
	PortBase int
	// RPC and REST are URLs, and GRPC is host:port.
	RPC, GRPC, REST string
	// Address is that of the key "dev", and so its namespace.
	Address string

	owner testing.TB
}

// FreePortBase reserves a range of loopback ports that suits --port-base until the test ends.
func FreePortBase(tb testing.TB) int {
	tb.Helper()
	base, reservation, err := ports.Reserve()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = reservation.Close() })
	return base
}

// StartDev starts a new chain on free ports with 100 ms blocks, and waits until it is ready.
// flags go to "vstreamd dev", and may set another block time.
func StartDev(tb testing.TB, flags ...string) *Dev {
	tb.Helper()
	return New(tb).StartDev(tb, flags...)
}

// StartDev is like the function [StartDev], with this CLI's program and home.
func (c CLI) StartDev(tb testing.TB, flags ...string) *Dev {
	tb.Helper()
	base := FreePortBase(tb)
	dev := &Dev{
		CLI: c, PortBase: base, owner: tb,
		RPC:  fmt.Sprintf("http://127.0.0.1:%d", base),
		GRPC: fmt.Sprintf("127.0.0.1:%d", base+1),
		REST: fmt.Sprintf("http://127.0.0.1:%d", base+2),
	}
	dev.Resume(tb, flags...)
	dev.Address = dev.Output(tb, "keys", "show", "dev", "--address")
	return dev
}

// Resume starts the chain again after its process has ended, and waits until it is ready.
// The new process lasts as long as the test that called [StartDev].
func (d *Dev) Resume(tb testing.TB, flags ...string) {
	tb.Helper()
	args := []string{"dev", "--port-base", strconv.Itoa(d.PortBase), "--block-time", "100ms"}
	d.Process = d.Start(d.owner, append(args, flags...)...)
	d.Process.WaitFor(tb, "ready ")
}

// Commit runs "vstreamd tx" with the arguments, signed by the key "dev" unless they give another
// --from. It demands that the transaction succeeds in a block, and returns that block's height.
func (c CLI) Commit(tb testing.TB, args ...string) int64 {
	tb.Helper()
	sent := decodeTx(tb, c.Output(tb, append([]string{"tx", "--from=dev", "--yes", "--output=json"}, args...)...))
	for deadline := time.Now().Add(Patience); ; {
		found := c.Run(tb, "query", "tx", sent.Hash, "--output=json")
		if found.Status == 0 {
			return decodeTx(tb, found.Stdout).Height
		}
		if time.Now().After(deadline) {
			tb.Fatalf("transaction %s was not committed: %s", sent.Hash, found.Stderr)
		}
	}
}

type txResult struct {
	Hash   string `json:"txhash"`
	Height int64  `json:"height,string"`
	Code   uint32 `json:"code"`
	Log    string `json:"raw_log"`
}

func decodeTx(tb testing.TB, output string) (result txResult) {
	tb.Helper()
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		tb.Fatalf("read the transaction result %q: %v", output, err)
	}
	if result.Code != 0 {
		tb.Fatalf("transaction %s failed with code %d: %s", result.Hash, result.Code, result.Log)
	}
	return result
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// heapJobVariable makes this program measure one read and exit. The read needs a
// process of its own, since the node shares this one's heap.
const heapJobVariable = "VSTREAM_BENCH_HEAP_JOB"

type heapJob struct {
	Node    string
	Trust   client.TrustRoot
	Cursors []client.Cursor
	Entries int // of each
}

const (
	memoryBudget      = 16 << 20
	memoryValueBytes  = 16 << 10
	memoryCellValues  = 16
	entriesThatFit    = memoryBudget / (memoryValueBytes + 128)
	memoryBacklogSize = 10 * entriesThatFit
)

func catchupMemory(ctx context.Context, r *report, network *localnet.Network) error {
	owner := network.Address(localnet.Key)
	values := slices.Repeat([][]byte{bytes.Repeat([]byte("v"), memoryValueBytes)}, memoryCellValues)
	total := 0
	for ; total < memoryBacklogSize; total += len(values) {
		if _, err := network.Commit(ctx, localnet.Key, &types.MsgUpdateState{Owner: owner, Name: "large", Values: values}); err != nil {
			return err
		}
	}
	var peaks [2]uint64
	for range 3 {
		for i, entries := range []int{entriesThatFit, memoryBacklogSize} {
			cursor := client.Cursor{Stream: owner + "/large", Sequence: uint64(total - entries)}
			peak, err := peakHeapOf(ctx, heapJob{network.RPC, readerConfig(network).Trust, []client.Cursor{cursor}, entries})
			if err != nil {
				return err
			}
			peaks[i] = max(peaks[i], peak)
		}
	}
	r.add("catchup_memory_growth_10x", ratio(peaks[1], peaks[0]), atMost(1.5))
	r.add("catchup_memory_peak_mib", ratio(peaks[1], 1<<20), noTarget)
	return nil
}

func peakHeapOf(ctx context.Context, job heapJob) (peak uint64, err error) {
	cmd, err := selfWithJob(ctx, heapJobVariable, job)
	if err != nil {
		return 0, err
	}
	output, err := cmd.Output()
	if err == nil {
		_, err = fmt.Sscan(string(output), &peak)
	}
	return peak, err
}

// runHeapJob prints by how many bytes the heap grew at most, garbage included.
func runHeapJob(encoded string) error {
	var job heapJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	base := heap()
	done := make(chan error)
	go func() {
		config := client.Config{Nodes: []string{job.Node}, Trust: job.Trust, MemoryBudget: memoryBudget}
		done <- readAll(context.Background(), config, job.Entries, job.Cursors...)
	}()
	for peak, tick := base, time.Tick(time.Millisecond); ; {
		select {
		case <-tick:
			peak = max(peak, heap())
		case err := <-done:
			fmt.Println(peak - base)
			return err
		}
	}
}

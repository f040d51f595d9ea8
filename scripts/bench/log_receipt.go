package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// A log of this size has the most peaks, and the longest paths, that one of a million entries can.
	logDepth = 20
	logSize  = 1<<logDepth - 1

	receiptValidators = 150
	// Other streams deepen the store, and so the proof of the log's head.
	otherBlocks, othersPerBlock = 10, 1000
)

// longJournal returns a genesis whose journal and log have so many entries, of made-up flushes.
func longJournal(entries uint64) *types.GenesisState {
	log, value := types.NewLogHead(nil), sha256.Sum256(nil)
	cell := &types.StreamCell{Height: 1, Time: time.Unix(1, 0).UTC(), Sequence: entries, EndState: types.EndStateOpen, Values: [][]byte{value[:]}}
	var prior, digest types.Digest
	for sequence := uint64(1); sequence <= entries; sequence++ {
		prior, digest = digest, digest.Next(sequence, cell.Height, cell.Time.UnixNano(), cell.EndState, sha256.Sum256(value[:]))
		log = log.Append(digest, false)
	}
	cell.Digest, cell.Prior = digest[:], &types.Position{Stream: types.JournalID, Height: 1, Sequence: entries - 1, Digest: prior[:]}
	genesis := types.DefaultGenesis()
	genesis.Streams, genesis.Log = []types.Stream{{ID: types.JournalID, Cell: cell}}, &log
	return genesis
}

func receiptAtAMillion(ctx context.Context, r *report) error {
	const ownBlocks, importMark = 3, 1
	chain := newSimulatedWith(simchain.Options{
		Genesis: longJournal(logSize - importMark - otherBlocks - ownBlocks), Validators: simchain.NewValidators(0, receiptValidators),
	})
	defer chain.close()
	return withServer(ctx, chain.reader, func(s *server.Server) (err error) {
		if _, err = awaitArchive(ctx, s.URL(), chain.Height()-1); err != nil {
			return err
		}
		for block := range otherBlocks {
			chain.Block(func(ctx sdk.Context) {
				for i := 0; i < othersPerBlock && err == nil; i++ {
					_, err = chain.Publisher(logNamespace).UpdateState(ctx, fmt.Sprintf("other/%d/%d", i, block), nil)
				}
			})
		}
		for range ownBlocks {
			chain.Publish(logStream, benchValue)
		}
		_, waitErr := awaitArchive(ctx, s.URL(), chain.Advance(1)-1)
		if err := errors.Join(err, waitErr); err != nil {
			return err
		}
		prover, err := client.Dial(ctx, chain.through(s))
		if err != nil {
			return err
		}
		defer prover.Close()
		receipt, err := prover.Prove(ctx, logStream, 1)
		if err != nil {
			return err
		}
		return measureReceipt(ctx, r, receipt.Text, chain.reader.Trust)
	})
}

func measureReceipt(ctx context.Context, r *report, text []byte, root client.TrustRoot) error {
	var (
		file struct {
			Path    []byte   `json:"path"`
			Header  string   `json:"header"`
			Earlier []string `json:"earlier_headers"`
		}
		path serverv1.EntryPath
	)
	if err := json.Unmarshal(text, &file); err != nil {
		return err
	}
	if err := path.Unmarshal(file.Path); err != nil {
		return err
	}
	if err := errors.Join(expectCount("steps in the log", len(path.LogPath), logDepth), expectCount("earlier headers", len(file.Earlier), 1)); err != nil {
		return err
	}
	costs, err := fastest(ctx, 30, func() (cost, error) {
		return timed(func() error {
			_, err := client.VerifyReceipt(text, client.Checker{Root: root})
			return err
		})
	})
	if err == nil {
		r.add("log_receipt_kib", float64(len(text)-len(file.Header)-len(file.Earlier[0]))/1024, atMost(4))
		r.add("log_receipt_file_kib", float64(len(text))/1024, noTarget)
		r.add("log_receipt_verify_ms", costs[0].milliseconds(), noTarget)
	}
	return err
}

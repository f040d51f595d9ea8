package maintain

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const edgeBytes = 8 + sha256.Size

// encodeEdges writes the log's first sequence, and then each subtree's number and hash.
// Numbers have 8 bytes, big-endian.
func encodeEdges(first uint64, edges archive.Hashes) []byte {
	body := binary.BigEndian.AppendUint64(nil, first)
	for _, subtree := range slices.Sorted(maps.Keys(edges)) {
		body = append(binary.BigEndian.AppendUint64(body, uint64(subtree)), edges[subtree]...)
	}
	return body
}

func importEdges(tx *archive.Tx, body []byte) error {
	malformed := errors.New("the edges of its tree are malformed")
	if len(body)%edgeBytes != 8 {
		return malformed
	}
	first, edges := binary.BigEndian.Uint64(body), archive.Hashes{}
	for edge := range slices.Chunk(body[8:], edgeBytes) {
		edges[archive.Subtree(binary.BigEndian.Uint64(edge))] = edge[8:]
	}
	if first < 1 || first > math.MaxInt64 || edges[0] != nil || edges[1<<63] != nil { // no log has those two
		return malformed
	}
	return offerEdges(tx, first, edges)
}

// offerEdges adds a file's edges, unless the archive has another log. Only the chain can
// say which of two is right.
func offerEdges(tx *archive.Tx, first uint64, edges archive.Hashes) error {
	if state, err := tx.State(); err != nil || state.LogFirst != 0 && state.LogFirst != first {
		return err
	}
	return tx.AddEdges(first, edges)
}

// tree checks the tree in itself, and then that it leads to the log's proved head.
func (v *verifier) tree(ctx context.Context) (err error) {
	if v.Hashes, err = v.tx.CheckTree(); v.Hashes == 0 {
		return err
	}
	state, err := v.tx.State()
	if err != nil {
		return err
	}
	proved, err := v.prove(ctx, types.JournalID)
	if err != nil {
		return err
	}
	var head *journal.Log
	err = pool.Retry(ctx, v.reader.Config.Timeout, func() (err error) {
		head, _, err = v.reader.Log(ctx, proved)
		return err
	})
	if err != nil || head == nil || head.First != state.LogFirst { // ingest replaces an earlier chain's tree
		return err
	}
	later := map[uint64]types.Digest{}
	if newest, end := proved.Cell(types.JournalID), max(state.Position, head.First-1); newest.GetSequence() > end {
		history := walk.FromCell(v.reader.WalkOptions(v.reader.Config.Timeout), types.Stream{ID: types.JournalID, Cell: newest})
		for stream, err := range history.Back(ctx, end) {
			if _, gap := errors.AsType[*walk.Gap](err); gap {
				break
			} else if err != nil {
				return err
			}
			for offset, digest := range stream.Cell.Digests() {
				if sequence := stream.Cell.FirstSequence() + uint64(offset); sequence > end {
					later[sequence] = digest
				}
			}
		}
	}
	return v.tx.CompareTree(head, later)
}

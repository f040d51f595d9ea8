package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// sampleStreams is how many streams are compared with the chain where the journal cannot be.
const sampleStreams = 100

func (in *Ingester) unrelated(format string, args ...any) error {
	return fmt.Errorf("%w: %s was filled from the chain %q, and this %q is unrelated to it or was reset: %s; give the server another database",
		archive.ErrConflict, in.Archive, in.Archive.State().ChainID, in.chainID(), fmt.Sprintf(format, args...))
}

// compareWithChain is the check that every server makes at its start, whether it will ingest or not.
func (in *Ingester) compareWithChain(ctx context.Context) error {
	if in.Archive.State().Position == 0 {
		return nil
	}
	_, err := in.compareStreams(ctx)
	return err
}

// compareStreams compares some of the archive's streams with their proved heads, and
// reports whether any shows that the two share a history.
func (in *Ingester) compareStreams(ctx context.Context) (shared bool, err error) {
	sample := map[string]bool{types.JournalID: true}
	err = in.Archive.View(ctx, func(tx *archive.Tx) (err error) {
		for id := ""; len(sample) < sampleStreams; sample[id] = true {
			if id, err = tx.NextStream(id); id == "" {
				break
			}
		}
		return err
	})
	if err != nil {
		return false, err
	}
	ids := slices.Sorted(maps.Keys(sample))
	snapshot, err := in.prove(ctx, ids...)
	if err != nil {
		return false, err
	}
	return in.compare(ctx, snapshot, ids...)
}

// compare fails if the proved heads of some streams contradict the archive.
func (in *Ingester) compare(ctx context.Context, snapshot *reader.State, ids ...string) (shared bool, err error) {
	err = in.Archive.View(ctx, func(tx *archive.Tx) error {
		for _, id := range ids {
			newest, err := tx.NewestCell(id)
			if errors.Is(err, archive.ErrDamaged) { // it shows nothing, and whoever reads it reports it
				continue
			} else if err != nil {
				return err
			}
			head := snapshot.Cell(id)
			// Keys are never deleted. State from before the cell is only a node that lags.
			if head.GetSequence() < newest.GetSequence() && snapshot.Header != nil && snapshot.Header.Time.After(newest.Time) {
				return in.unrelated("it has %d entries of %s, and the archive has %d", head.GetSequence(), id, newest.Sequence)
			}
			sequence := min(head.GetSequence(), newest.GetSequence())
			if sequence == 0 || sequence < head.FirstSequence()-1 {
				continue
			}
			held, err := tx.Cell(id, sequence)
			if err != nil && !errors.Is(err, archive.ErrDamaged) {
				return err
			} else if held == nil {
				continue
			}
			proved, ok := journal.DigestAt(head, sequence)
			if !ok {
				proved = head.PriorDigest()
			}
			if digest, _ := journal.DigestAt(held, sequence); digest != proved {
				return in.unrelated("sequence %d of %s differs", sequence, id)
			}
			shared = true
		}
		return nil
	})
	return shared, err
}

// compareAcrossGap decides whether the archive may go on with a journal that cannot be
// followed back to its end. Restarted says that the chain was started from an export.
func (in *Ingester) compareAcrossGap(ctx context.Context, state archive.State, restarted bool) error {
	if shared, err := in.compareStreams(ctx); err != nil || shared || restarted {
		return err
	}
	if state.ChainID != in.chainID() {
		return in.unrelated(`nothing links them (if it was started from the other's export, give its genesis file to "archive import" first)`)
	}
	kept, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) (*archive.Header, error) {
		height, err := tx.NewestHeader()
		if err != nil {
			return nil, err
		}
		return tx.Header(height)
	})
	if err != nil || kept == nil {
		return err
	}
	// A node that has dropped the header cannot tell, and then the chain's name has to do.
	if now, _ := in.Relay.Header(ctx, kept.Height); now != nil && !bytes.Equal(blockHash(now), blockHash(kept)) {
		return in.unrelated("block %d differs", kept.Height)
	}
	return nil
}

func blockHash(h *archive.Header) []byte {
	var signed cmtproto.SignedHeader
	if signed.Unmarshal(h.SignedHeader) != nil {
		return nil
	}
	return signed.Commit.GetBlockID().Hash
}

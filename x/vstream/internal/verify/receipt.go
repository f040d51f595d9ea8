package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmttypes "github.com/cometbft/cometbft/types"
	ics23 "github.com/cosmos/ics23/go"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// ErrOtherRoot means that a receipt's headers do not connect to the checker's root.
var ErrOtherRoot = errors.New("it is not for this trust root")

// Headers are a receipt's: well-formed, of one chain and by rising height. The last has
// the app hash, and the others lead to it from an earlier root.
type Headers []*cmttypes.LightBlock

// DecodeHeaders reads at least one light block. Nothing vouches for them yet.
func DecodeHeaders(chainID string, encoded [][]byte) (Headers, error) {
	headers := make(Headers, len(encoded))
	for i, raw := range encoded {
		var err error
		if headers[i], err = decodeBlock(raw, chainID); err != nil {
			return nil, fmt.Errorf("a header is malformed: %.300q", err.Error())
		}
		if i > 0 && headers[i].Height <= headers[i-1].Height {
			return nil, errors.New("its headers are not by rising height")
		}
	}
	return headers, nil
}

// Encode is the reverse of [DecodeHeaders].
func (h Headers) Encode() (encoded [][]byte, err error) {
	encoded = make([][]byte, len(h))
	for i := 0; i < len(h) && err == nil; i++ {
		encoded[i], err = encodeBlock(h[i])
	}
	return encoded, err
}

// Last returns the header that the others lead to.
func (h Headers) Last() *cmttypes.LightBlock { return h[len(h)-1] }

// Saved returns the headers that readers have saved for a root, whose chain ID and height
// may be unknown. If they have saved a conflict, that is the error.
func Saved(opts Options) ([]*cmttypes.LightBlock, error) {
	if opts.RootHeight == 0 && opts.Dir != "" {
		files, err := os.ReadDir(opts.Dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for _, file := range files {
			if height, _, found := strings.Cut(file.Name(), fmt.Sprintf("-%x.", opts.RootHash)); found && opts.RootHeight == 0 {
				opts.RootHeight, _ = strconv.ParseInt(height, 10, 64) // 0 for a stranger's file
			}
		}
	}
	if err := LoadConflict(opts); err != nil {
		return nil, err
	}
	return LoadState(opts)
}

// Check verifies the last header without a source, from the root in opts and what is
// [Saved] for it. Of the root only the hash is needed.
func (h Headers) Check(opts Options, saved []*cmttypes.LightBlock, now time.Time) (err error) {
	defer recoverAs(&err)
	last, all := h.Last(), slices.Concat(saved, h)
	var root *cmttypes.LightBlock
	if i := slices.IndexFunc(all, func(b *cmttypes.LightBlock) bool { return bytes.Equal(b.Hash(), opts.RootHash) }); i >= 0 {
		root = all[i]
		if opts.RootHeight != 0 && opts.RootHeight != root.Height {
			return fmt.Errorf("%w: the root's hash is that of height %d, not %d", ErrOtherRoot, root.Height, opts.RootHeight)
		}
		opts.ChainID, opts.RootHeight = cmp.Or(opts.ChainID, root.ChainID), root.Height
	}
	switch {
	case opts.ChainID != "" && opts.ChainID != last.ChainID:
		return fmt.Errorf("%w: it names the chain %q, and the root is of %q", ErrOtherRoot, last.ChainID, opts.ChainID)
	case opts.RootHeight > last.Height:
		return fmt.Errorf("%w: the root at height %d is newer than the receipt's header at height %d, and a newer root cannot verify; %s",
			ErrOtherRoot, opts.RootHeight, last.Height, remedy(last))
	case root == nil:
		return fmt.Errorf("%w: neither the receipt nor the saved state has a header with the hash %X. An earlier root needs its header, "+
			"which any verified read saves, and a newer root cannot verify; %s", ErrOtherRoot, opts.RootHash, remedy(last))
	case bytes.Equal(last.Hash(), opts.RootHash):
		if err := last.ValidatorSet.VerifyCommitLight(last.ChainID, last.Commit.BlockID, last.Height, last.Commit); err != nil {
			return fmt.Errorf("its header is not signed by its validators: %.300q", err.Error())
		}
		return nil
	}

	r := rules{last.ChainID, opts.TrustingPeriod, clockDrift, func() time.Time { return now }}
	if len(saved) > 1 && saved[1].Height <= last.Height { // the checker's own progress outlives the root
		if err = h.follow(r, saved[1]); !errors.Is(err, ErrOtherRoot) || r.checkUnexpired(root) != nil {
			return err
		}
	}
	return h.follow(r, root)
}

// remedy never gives the header's hash, which the checker must have from elsewhere.
func remedy(last *cmttypes.LightBlock) string {
	return fmt.Sprintf("verify with the hash of block %d from a source that you trust, or have the entry proved again with your root", last.Height)
}

// follow verifies the last header from a trusted one, through those in between as far as it must.
func (h Headers) follow(r rules, trusted *cmttypes.LightBlock) error {
	last := h.Last()
	if r.checkUnexpired(trusted) != nil {
		return fmt.Errorf("%w: the trusted header at height %d is from %s, beyond the trusting period of %s; %s",
			ErrTrustExpired, trusted.Height, trusted.Time.Format(time.RFC3339), r.trustingPeriod, remedy(last))
	}
	for _, next := range h {
		if next.Height <= trusted.Height {
			continue
		}
		reached, err := last, r.step(trusted, last)
		if errors.Is(err, errTooFar) && next != last {
			reached, err = next, r.step(trusted, next)
		}
		if errors.Is(err, errTooFar) {
			return fmt.Errorf("%w: too few of the validators of the trusted height %d signed its header at height %d, and it has none in between; %s",
				ErrOtherRoot, trusted.Height, reached.Height, remedy(last))
		} else if err != nil {
			return fmt.Errorf("its header at height %d does not follow from the trusted one at height %d: %.300q", reached.Height, trusted.Height, err.Error())
		}
		trusted = reached
	}
	if !bytes.Equal(trusted.Hash(), last.Hash()) {
		return fmt.Errorf("its header at height %d is not the trusted one of that height", last.Height)
	}
	return nil
}

// Bridge returns the headers that lead from the root to a verified one, both included. It
// returns that one alone if the root has expired, since nobody could then start there.
func (l *Light) Bridge(ctx context.Context, e *source.Endpoint, header *cmttypes.LightBlock) (Headers, error) {
	root := l.Root()
	if root.Height == header.Height || l.checkUnexpired(root) != nil {
		return Headers{header}, nil
	}
	from := &recorder{Source: e.Source, headers: Headers{root, header}}
	if err := l.skip(ctx, from, root, header); err != nil {
		return nil, err
	}
	slices.SortFunc(from.headers, func(a, b *cmttypes.LightBlock) int { return cmp.Compare(a.Height, b.Height) })
	return from.headers, nil
}

// recorder keeps the headers that are fetched. A skip that succeeds has stepped on each.
type recorder struct {
	source.Source
	headers Headers
}

func (r *recorder) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	block, err := r.Source.LightBlock(ctx, height, known)
	r.headers = append(r.headers, block)
	return block, err
}

// LogInSteps is [Log] for the bare steps of a proof of existence, the first of which holds the head.
func LogInSteps(appHash []byte, steps [][]byte) (*journal.Log, error) {
	var first ics23.CommitmentProof
	if len(steps) != 2 || first.Unmarshal(steps[0]) != nil || first.GetExist() == nil || len(first.GetExist().Value) == 0 {
		return nil, errors.New("its proof of the log is not two proofs of existence")
	}
	proof := source.Proof{Value: first.GetExist().Value, Ops: &cmtcrypto.ProofOps{Ops: []cmtcrypto.ProofOp{
		{Type: storeFormat, Key: types.LogKey(), Data: steps[0]},
		{Type: multistoreFormat, Key: []byte(types.StoreKey), Data: steps[1]},
	}}}
	if err := checkProof(appHash, types.StoreKey, types.LogKey(), proof); err != nil {
		return nil, fmt.Errorf("its proof of the log does not hold against its header: %.300q", err.Error())
	}
	return journal.DecodeLog(proof.Value)
}

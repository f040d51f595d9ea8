package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// pathDelay is how long servers must deny a path. One that has just started gets old ones a little late.
const pathDelay = 3 * time.Second

// ErrNoPath means that an entry exists, but has no receipt: the chain has no log, the entry
// is older than the log, or no server has kept the way from it to the log's root.
var ErrNoPath = errors.New("no path to the log")

// Prove returns the receipt of an entry under the newest header, for [VerifyReceipt].
// Proving again renews it. It needs [Config.Servers]. For an entry that a fork inherited,
// the receipt is another stream's: one that published the same history, and that a server
// names as the ancestor.
//
// The receipt also carries the trust root, and the headers that lead from it, so that a
// checker with the same root needs nothing else.
func (c *Client) Prove(ctx context.Context, id string, sequence uint64) (*Receipt, error) {
	switch err := validateIDs(id); {
	case err != nil:
		return nil, err
	case sequence < 1:
		return nil, reader.BadRequestf("sequences start at 1")
	case c.reader.Light == nil:
		return nil, reader.BadRequestf("a receipt needs a verified header, and verification is off")
	case len(c.reader.Config.Servers) == 0:
		return nil, reader.BadRequestf("a receipt needs a stream server, and none is configured: nodes keep no paths")
	}
	ctx, cancel := c.reader.Pool.Bind(ctx)
	defer cancel()
	receipt, err := c.prove(ctx, id, sequence)
	return receipt, publicError(id, err)
}

func (c *Client) prove(ctx context.Context, id string, sequence uint64) (*Receipt, error) {
	state, err := c.reader.Head(ctx, reader.HeadRead{IDs: []string{id}, Committed: true, Patience: c.reader.Config.Timeout})
	if err != nil {
		return nil, err
	}
	newest, err := c.snapshot(state).Latest(id)
	if err != nil {
		return nil, err
	} else if sequence > newest.Sequence {
		return nil, fmt.Errorf("%w with sequence %d: %s is at sequence %d", ErrNotFound, sequence, id, newest.Sequence)
	}
	file := receiptFile{Version: receiptVersion, ChainID: c.ChainID()}
	log, err := c.addLog(ctx, &file, state)
	if err != nil {
		return nil, err
	}
	proved, err := c.addPath(ctx, &file, log, source.Link{Stream: id, Sequence: newest.Sequence, Digest: newest.Digest}, sequence)
	if err != nil {
		return nil, err
	}
	if err := c.addEntry(ctx, &file, proved); err != nil {
		return nil, err
	}
	text, err := c.encodeUnder(ctx, file, state.Header)
	if err != nil {
		return nil, err
	}
	return VerifyReceipt(text, Checker{Root: TrustRoot{Hash: state.Header.Hash()}})
}

func (c *Client) addLog(ctx context.Context, file *receiptFile, state *reader.State) (log *journal.Log, _ error) {
	var proof source.Proof
	err := pool.Seek(ctx, c.reader.Config.Timeout, func() (err error) {
		log, proof, err = c.reader.Log(ctx, state)
		return err
	})
	switch denial, denied := errors.AsType[*pool.Denial](err); {
	case denied:
		return nil, fmt.Errorf("%w: no source proves the log at height %d (%s)", ErrNoPath, state.Height, strings.Join(denial.Reasons, "; "))
	case err != nil:
		return nil, err
	case log == nil:
		return nil, fmt.Errorf("%w: the chain has format 1, which has no log; receipts are for entries after its upgrade to format 2", ErrNoPath)
	}
	for _, op := range proof.Ops.Ops {
		file.LogProof = append(file.LogProof, op.Data)
	}
	return log, nil
}

// addPath finds who published a sequence of the history that ends at a proved head, and proves that.
func (c *Client) addPath(ctx context.Context, file *receiptFile, log *journal.Log, head source.Link, sequence uint64) (proved journal.Entry, _ error) {
	var (
		paths   = walk.Paths{Pool: c.reader.Pool, Log: log}
		lineage walk.Lineage
		path    *serverv1.EntryPath
	)
	seeker := pool.Seeker{Patience: c.reader.Config.Timeout, AtLeast: pathDelay}
	err := seeker.Seek(ctx, func() (err error) {
		// The stream's own path comes first: a server could pass off one that copied it as its ancestor.
		proved, path, err = paths.Nearest(ctx, head.Stream, sequence)
		if lineage = nil; err != nil || proved.Sequence == sequence {
			return err
		}
		if lineage, err = paths.Lineage(ctx, head, sequence); err == nil && len(lineage) > 1 {
			proved, path, err = paths.Nearest(ctx, lineage.Holder(sequence).Stream, sequence)
		}
		if err == nil && proved.Sequence != sequence {
			return &pool.Unavailable{Missing: 1, Reasons: []string{fmt.Sprintf("the nearest with a path is sequence %d of %s", proved.Sequence, proved.Stream)}}
		}
		return err
	})
	if denial, denied := errors.AsType[*pool.Denial](err); denied {
		causes := "the servers have dropped it or have a hole in their journal, or it was put into the genesis by hand"
		if log.First > 1 {
			causes = fmt.Sprintf("it is older than the log, which starts at the journal's entry %d, or %s", log.First, causes)
		}
		return proved, fmt.Errorf("%w for sequence %d of %s (%s): %s", ErrNoPath, sequence, head.Stream, strings.Join(denial.Reasons, "; "), causes)
	} else if err != nil {
		return proved, err
	}
	for _, heir := range slices.Backward(lineage) {
		if heir.Stream == proved.Stream {
			break
		}
		file.AncestryHint = append(file.AncestryHint, heir.Stream)
	}
	file.Path, err = path.Marshal()
	return proved, err
}

// addEntry fetches the value, which a path has only the hash of.
func (c *Client) addEntry(ctx context.Context, file *receiptFile, proved journal.Entry) error {
	cells := walk.FromLink(c.reader.WalkOptions(c.reader.Config.Timeout), walk.LinkTo(proved))
	for stream, err := range cells.Back(ctx, proved.Sequence-1) {
		if err != nil {
			return err
		}
		cell := stream.Cell // cut after the entry
		file.Entry = entryAt(file.ChainID, proved.Stream, cell, len(cell.Values)-1, types.Digest(cell.Digest)).AppendJSON(nil)
	}
	return nil
}

// encodeUnder adds the headers. Where it cannot add the earlier ones it warns, since the
// receipt still holds for its own header, and for a checker who has saved a recent one.
func (c *Client) encodeUnder(ctx context.Context, file receiptFile, header *cmttypes.LightBlock) ([]byte, error) {
	encode := func(headers verify.Headers) ([]byte, error) {
		encoded, err := headers.Encode()
		if err != nil {
			return nil, err
		}
		last := len(encoded) - 1
		file.EarlierHeaders, file.Header = convert[binary](encoded[:last]), encoded[last]
		text, err := file.encode()
		if err == nil && (last > maxEarlierHeaders || len(text) > MaxReceiptBytes) {
			err = fmt.Errorf("%d bytes with %d earlier headers are beyond a receipt's limits", len(text), last)
		}
		return text, err
	}
	var text []byte
	var headers verify.Headers
	err := pool.Seek(ctx, c.reader.Config.Timeout, func() error {
		return c.reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) {
			headers, err = c.reader.Light.Bridge(ctx, e, header)
			return err
		})
	})
	if err == nil {
		text, err = encode(headers)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrVerification) {
		return text, err
	}
	c.reader.Config.Logger.Warn("the receipt lacks the headers that lead to it from the trust root", "error", err)
	return encode(verify.Headers{header})
}

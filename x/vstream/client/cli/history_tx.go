package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	flagTxHash     = "tx-hash"
	searchPatience = 20 * time.Second
)

// txFinder asks the nodes' indexes which transactions wrote a stream's entries, newest first.
type txFinder struct {
	nodes    *txnode.Chain // nil once it is known that none has an index
	reader   *client.Client
	warnings io.Writer

	holder string // the stream, or the ancestor from which it has inherited the last entry
	height int64  // of found
	found  []txnode.Found

	cells     func() (types.Stream, error, bool) // the stream's, newest first; nil until needed
	stopCells func()
	reached   uint64 // the first sequence of the last of those
}

func newTxFinder(cmd *cobra.Command, reader *client.Client, id string) (*txFinder, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return nil, err
	}
	if len(config.Nodes) == 0 {
		return nil, usagef("--%s needs a --node, since stream servers keep no transactions", flagTxHash)
	}
	nodes, err := txnode.Open(txnode.Options{
		Options: transport.Options{Headers: config.Headers, RootCAs: config.RootCAs, Timeout: config.RequestTimeout}, ChainID: reader.ChainID(),
	}, config.Nodes...)
	return &txFinder{nodes: nodes, reader: reader, warnings: cmd.ErrOrStderr(), holder: id, stopCells: func() {}}, err
}

// hash returns nil where no index names a transaction, as for an entry of a block hook.
func (f *txFinder) hash(ctx context.Context, e client.Entry) ([]byte, error) {
	hash, err := f.search(ctx, e)
	if hash == nil && err == nil && f.nodes != nil && f.findHolder(ctx, e) {
		return f.search(ctx, e)
	}
	return hash, err
}

func (f *txFinder) search(ctx context.Context, e client.Entry) ([]byte, error) {
	if f.nodes != nil && f.height != e.Height {
		query := fmt.Sprintf("%s.%s='%s' AND tx.height=%d", types.EventTypePublish, types.AttributeStream, f.holder, e.Height)
		err := pool.Retry(ctx, searchPatience, func() (err error) {
			f.found, err = f.nodes.Search(ctx, query)
			return err
		})
		if f.height = e.Height; errors.Is(err, txnode.ErrNoIndex) {
			f.nodes = nil
			fmt.Fprintf(f.warnings, "warning: %v, so there are no hashes\n", err)
		} else if err != nil {
			return nil, fmt.Errorf("looking for the transaction of sequence %d: %w", e.Sequence, err)
		}
	}
	for _, tx := range f.found {
		for _, event := range tx.Result.Events {
			if event.Type != types.EventTypePublish || event.Attribute(types.AttributeStream) != f.holder || len(tx.Hash) != sha256.Size {
				continue
			}
			first, _ := strconv.ParseUint(event.Attribute(types.AttributeFirstSequence), 10, 64)
			last, _ := strconv.ParseUint(event.Attribute(types.AttributeSequence), 10, 64)
			if first <= e.Sequence && e.Sequence <= last {
				return tx.Hash, nil
			}
		}
	}
	return nil, nil
}

// findHolder reports whether an entry is an ancestor's, other than the last one. Where the cells
// cannot be read, the entries simply get no hashes.
func (f *txFinder) findHolder(ctx context.Context, e client.Entry) (changed bool) {
	if f.cells == nil {
		newest, err := f.reader.Latest(ctx, e.Stream)
		if err != nil {
			return false
		}
		from := types.Position{Stream: e.Stream, Height: newest.Height, Sequence: newest.Sequence, Digest: newest.Digest[:]}
		f.cells, f.stopCells = iter.Pull2(f.reader.Cells(ctx, from, 0))
		f.reached = newest.Sequence + 1
	}
	for f.reached > e.Sequence {
		stream, err, more := f.cells()
		if err != nil || !more {
			return false
		}
		if f.reached = stream.Cell.FirstSequence(); f.reached <= e.Sequence && stream.ID != f.holder {
			f.holder, f.height = stream.ID, 0
			return true
		}
	}
	return false
}

// print writes an entry with its transaction's hash, which no proof covers.
func (f *txFinder) print(ctx context.Context, out *printer, e client.Entry) error {
	hash, err := f.hash(ctx, e)
	switch {
	case err != nil:
		return err
	case hash == nil:
		return out.entry(e)
	case out.json:
		text := e.AppendJSON(nil)
		return out.line(fmt.Appendf(text[:len(text)-1], `,"unverified_tx_hash":"%X"}`, hash))
	}
	return errors.Join(out.entry(e), out.line(fmt.Appendf(nil, "  tx %X (unverified)", hash)))
}

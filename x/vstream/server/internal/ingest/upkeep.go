package ingest

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	headerBatch   = 100
	headerPause   = time.Second
	pruneInterval = time.Minute
)

// keepHeaders stores every light block from the server's trust root on, so that a reader
// can start from any of them after the nodes have dropped it.
func (in *Ingester) keepHeaders(ctx context.Context) {
	for in.KeepHeaders > 0 && ctx.Err() == nil {
		if stored, _ := in.storeHeaders(ctx); stored < headerBatch { // ingest reports a node or a database that is away
			sleep(ctx, headerPause)
		}
	}
}

// offerRoot lets the server verify from its trust root after the nodes have dropped that header.
func (in *Ingester) offerRoot(ctx context.Context) error {
	kept, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) (*archive.Header, error) { return tx.Header(in.Reader.Config.Trust.Height) })
	if err != nil || kept == nil || in.Reader.Light == nil {
		return err
	}
	if root, err := source.DecodeLightBlock(&serverv1.LightBlockResponse{SignedHeader: kept.SignedHeader, ValidatorSet: kept.ValidatorSet}, nil); err == nil {
		in.Reader.Light.OfferRoot(root)
	}
	return nil
}

func (in *Ingester) storeHeaders(ctx context.Context) (int, error) {
	// Until the archive is past any restart, it cannot say which chain its headers are from.
	state := in.Archive.State()
	tip, _ := in.Tip.Height()
	if state.ChainID != in.chainID() || state.Height > tip {
		return 0, nil
	}
	newest, err := archive.Read(ctx, in.Archive, (*archive.Tx).NewestHeader)
	if err != nil {
		return 0, err
	}
	var headers []*archive.Header
	height := max(newest+1, in.Reader.Config.Trust.Height)
	for ; height <= min(tip, state.Height+1) && len(headers) < headerBatch; height++ {
		header, err := in.Relay.Header(ctx, height)
		if status.Code(err) == codes.NotFound {
			height = in.lastDropped(ctx, height, tip)
			continue
		} else if err != nil {
			break
		}
		headers = append(headers, header)
	}
	if len(headers) == 0 {
		return 0, nil
	}
	return len(headers), in.Archive.Update(ctx, func(tx *archive.Tx) error {
		for _, header := range headers {
			if err := tx.AddHeader(header); err != nil {
				return err
			}
		}
		return nil
	})
}

// lastDropped finds where the headers that the nodes still have begin.
func (in *Ingester) lastDropped(ctx context.Context, dropped, kept int64) int64 {
	for dropped+1 < kept {
		middle := dropped + (kept-dropped)/2
		if _, err := in.Relay.Header(ctx, middle); status.Code(err) == codes.NotFound {
			dropped = middle
		} else {
			kept = middle
		}
	}
	return dropped
}

// prune applies the retention times.
func (in *Ingester) prune(ctx context.Context) {
	interval := pruneInterval
	for _, retention := range in.Retention {
		if retention > 0 {
			interval = min(interval, max(retention/4, time.Second))
		}
	}
	for sleep(ctx, interval) {
		err := in.Archive.Update(ctx, func(tx *archive.Tx) error {
			return tx.PruneHeaders(time.Now().Add(-in.KeepHeaders), in.Reader.Config.Trust.Height)
		})
		now, before := time.Now(), map[string]time.Time{}
		for prefix, retention := range in.Retention {
			if before[prefix] = (time.Time{}); retention > 0 {
				before[prefix] = now.Add(-retention)
			}
		}
		if err == nil {
			err = in.Archive.Retain(ctx, before)
		}
		if err != nil && ctx.Err() == nil {
			in.Logger.Warn("retention failed, and will be tried again", "error", err)
		}
	}
}

package client

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

const (
	quorumGrace = time.Second // for the slower sources, once a quorum has answered
	closeBlocks = 10          // by which honest sources' heights may differ
)

// QuorumRoot returns a header on which a quorum of the config's nodes and servers agree: that
// at a height, or for 0 the newest that so many have. It trusts no validator and no earlier
// root, only that fewer than quorum of them lie together. Sources of one provider, or behind
// one proxy, are one source. If Config.Trust has a chain ID, others' headers do not count.
//
// It fails with [ErrUnavailable] if too few agree, and with [ErrVerification] if two quorums disagree.
func QuorumRoot(ctx context.Context, config Config, quorum int, height int64) (TrustRoot, error) {
	sources, err := source.Open(config.internal().Transport, config.Servers, config.Nodes)
	if err != nil {
		return TrustRoot{}, reader.BadRequestf("%w", err)
	}
	for _, s := range sources {
		defer s.Close()
	}
	if quorum < 2 || quorum > len(sources) {
		return TrustRoot{}, reader.BadRequestf("the quorum is %d, and must be from 2 to the number of sources, %d", quorum, len(sources))
	} else if height < 0 {
		return TrustRoot{}, reader.BadRequestf("the height is %d, and must be positive", height)
	}
	hosts := map[string]bool{}
	for _, address := range slices.Concat(config.Servers, config.Nodes) {
		_, host, _ := strings.Cut(strings.ToLower(transport.Name(address)), "://")
		host = strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80")
		if hosts[host] {
			return TrustRoot{}, reader.BadRequestf("%s is named twice, and a quorum needs independent sources", host)
		}
		hosts[host] = true
	}
	v := vote{quorum: quorum, chainID: config.Trust.ChainID, logger: cmp.Or(config.Logger, slog.Default()), said: map[string]string{}}
	root, err := v.hold(ctx, sources, height)
	return root, publicError("", err)
}

type vote struct {
	quorum  int
	chainID string
	logger  *slog.Logger
	said    map[string]string // each source's last word, by its name
}

func (v vote) hold(ctx context.Context, sources []source.Source, height int64) (TrustRoot, error) {
	tips := gather(ctx, v, sources, source.Source.Height, v.areClose)
	for s, tip := range tips {
		v.said[s.Name()] = fmt.Sprintf("it is at height %d", tip)
	}
	// A false height among the highest only leads to the next.
	heights := slices.Compact(slices.Sorted(maps.Values(tips))[:max(len(tips)-v.quorum+1, 0)])
	if height > 0 {
		heights = []int64{height}
	}
	for _, height := range slices.Backward(heights) {
		ask := func(s source.Source, ctx context.Context) (TrustRoot, error) { return v.ballot(ctx, s, height) }
		roots := gather(ctx, v, sources, ask, func(roots map[source.Source]TrustRoot) bool { return len(v.agreed(roots)) > 0 })
		for s, root := range roots {
			v.said[s.Name()] = fmt.Sprintf("it has %X at height %d", root.Hash, height)
		}
		if agreed := v.agreed(roots); len(agreed) > 1 {
			reason := fmt.Sprintf("%d sources have %X at height %d, and as many have %X", v.quorum, agreed[0].Hash, height, agreed[1].Hash)
			return TrustRoot{}, &pool.Lie{Source: "the quorum", Reason: reason}
		} else if len(agreed) == 1 {
			for s, root := range roots {
				if !slices.Equal(root.Hash, agreed[0].Hash) {
					v.logger.Warn("a source is outvoted", "source", s.Name(), "reason", v.said[s.Name()])
				}
			}
			return agreed[0], nil
		}
	}
	if ctx.Err() != nil {
		return TrustRoot{}, context.Cause(ctx)
	}
	failure := &pool.Unavailable{}
	for _, s := range sources {
		failure.Reasons = append(failure.Reasons, s.Name()+": "+v.said[s.Name()])
	}
	return TrustRoot{}, fmt.Errorf("no %d sources agree on a header: %w", v.quorum, failure)
}

// areClose reports whether a quorum is about as far as the furthest. Until then a slow source
// is waited for, or a liar that answers first could choose an old height.
func (v vote) areClose(tips map[source.Source]int64) bool {
	heights := slices.Sorted(maps.Values(tips))
	return len(heights) >= v.quorum && heights[len(heights)-v.quorum] >= heights[len(heights)-1]-closeBlocks
}

func (v vote) ballot(ctx context.Context, s source.Source, height int64) (TrustRoot, error) {
	root, err := rootAt(ctx, s, height)
	if err == nil && v.chainID != "" && root.ChainID != v.chainID {
		err = fmt.Errorf("it serves the chain %.60q, not %q", root.ChainID, v.chainID)
	}
	return root, err
}

// agreed returns the roots that have a quorum. A hash covers the chain ID and the height.
func (v vote) agreed(roots map[source.Source]TrustRoot) (agreed []TrustRoot) {
	votes := map[string]int{}
	for _, root := range roots {
		if votes[string(root.Hash)]++; votes[string(root.Hash)] == v.quorum {
			agreed = append(agreed, root)
		}
	}
	return agreed
}

// gather asks side by side, and returns once all have answered or the answers have been enough for the grace.
func gather[T any](ctx context.Context, v vote, sources []source.Source,
	ask func(source.Source, context.Context) (T, error), enough func(map[source.Source]T) bool,
) map[source.Source]T {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		from   source.Source
		answer T
		err    error
	}
	outcomes := make(chan outcome)
	for _, s := range sources {
		go func() {
			answer, err := ask(s, ctx)
			outcomes <- outcome{s, answer, err}
		}()
	}
	answers := map[source.Source]T{}
	for range sources {
		o := <-outcomes
		if o.err != nil {
			v.said[o.from.Name()] = o.err.Error()
		} else if answers[o.from] = o.answer; enough(answers) {
			defer time.AfterFunc(quorumGrace, cancel).Stop()
		}
	}
	return answers
}

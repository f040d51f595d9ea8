package pool

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

// scripted is a source whose answer depends on how long the search has run.
type scripted func(elapsed time.Duration) error

var errUnreachable = errors.New("it does not even name its chain")

func (scripted) Name() string                          { return "scripted" }
func (scripted) Height(context.Context) (int64, error) { return 1, nil }
func (scripted) Close()                                {}

func (s scripted) ChainID(context.Context) (string, error) {
	bubbleStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	if err := s(time.Since(bubbleStart)); errors.Is(err, errUnreachable) {
		return "", err
	}
	return "chain", nil
}

func TestWhenADenialIsAGap(t *testing.T) {
	const never = time.Hour
	busy, down := &transport.Error{Meaning: transport.Busy}, errors.New("down")
	until := func(end time.Duration, err error) scripted {
		return func(elapsed time.Duration) error {
			if elapsed < end {
				return err
			}
			return nil
		}
	}
	hiccups := func(elapsed time.Duration) error {
		if elapsed%time.Minute < 2*time.Second {
			return down
		}
		return until(10*time.Minute, busy)(elapsed)
	}
	for name, c := range map[string]struct {
		other  scripted
		seeker Seeker
		want   string
	}{
		"all deny it":                      {until(never, Missingf("pruned")), Seeker{Patience: Forever}, "gap"},
		"all deny it, with no patience":    {until(never, Missingf("pruned")), Seeker{}, "gap"},
		"it is only late":                  {until(3*time.Second, Missingf("late")), Seeker{Patience: Forever, AtLeast: 5 * time.Second}, "found"},
		"another restarts":                 {until(time.Minute, down), Seeker{Patience: Forever}, "found"},
		"patience ends before it is back":  {until(time.Minute, down), Seeker{Patience: 20 * time.Second}, "unavailable"},
		"another stays down":               {until(never, down), Seeker{Patience: Forever}, "gap"},
		"another is down at first":         {until(time.Minute, errUnreachable), Seeker{Patience: Forever}, "found"},
		"an address is dead":               {until(never, errUnreachable), Seeker{Patience: Forever}, "gap"},
		"and patience is short":            {until(never, errUnreachable), Seeker{Patience: 20 * time.Second}, "gap"},
		"another is behind":                {until(time.Minute, Behindf("behind")), Seeker{Patience: Forever}, "found"},
		"another is busy for long":         {until(10*time.Minute, busy), Seeker{Patience: Forever}, "found"},
		"and fails now and then":           {hiccups, Seeker{Patience: Forever}, "found"},
		"another is catching up":           {until(10*time.Minute, ErrCatchingUp), Seeker{Patience: Forever}, "found"},
		"and may be waiting for this peer": {until(10*time.Minute, ErrCatchingUp), Seeker{Patience: Forever, Peer: true}, "gap"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				p := New(Options{}, []scripted{until(never, Missingf("pruned")), c.other}, nil)
				defer p.Close()
				require.NoError(t, p.Each(t.Context(), p.Sources(), Ping))
				err := c.seeker.Seek(t.Context(), func() error {
					return p.Do(t.Context(), func(_ context.Context, e *Endpoint[scripted]) error { return e.Source(time.Since(began)) })
				})
				got := "found"
				if _, denied := errors.AsType[*Denial](err); denied {
					got = "gap"
				} else if err != nil {
					got = "unavailable"
				}
				require.Equal(t, c.want, got, err)
			})
		})
	}
}

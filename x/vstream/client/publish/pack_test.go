package publish

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestPackSplitsAStreamOnlyWhereThatCostsNoBlock(t *testing.T) {
	const valueBytes, perParcel = 10_000, 10
	for name, c := range map[string]struct{ waiting, packed []int }{
		"a stream that does not fit is passed over": {[]int{6, 6, 3}, []int{6, 0, 3}},
		"one that no parcel holds fills the rest":   {[]int{6, 11, 3}, []int{6, 4, 0}},
		"with a long queue parcels are full":        {slices.Repeat([]int{6}, 2*maxFlying), []int{6, 4, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			e := &engine{Publisher: &Publisher{}, limits: limits{params: types.DefaultParams(), bytes: perParcel*valueBytes + 1000, weight: math.Inf(1)}}
			e.clear()
			var streams []*track
			for i, count := range c.waiting {
				streams = append(streams, &track{id: fmt.Sprint("a/", i)})
				for range count {
					e.admit(newGroup(len(e.groups)+1, entry{Entry{Value: make([]byte, valueBytes), Kind: types.EndStateOpen}, streams[i]}))
				}
			}
			p, packed := e.pack(), make([]int, len(c.packed))
			for i := range packed {
				if s := p.shares[streams[i]]; s != nil {
					packed[i] = s.values
				}
			}
			require.Equal(t, c.packed, packed)

			for _, g := range p.groups {
				e.finish(g)
			}
			require.Equal(t, (c.waiting[1]-packed[1])*encodedSize(make([]byte, valueBytes)), streams[1].backlog)
		})
	}
}

package api

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func FuzzReadQuery(f *testing.F) {
	for _, seed := range []string{"stream=a/b&limit=2&forward=true", "ids=a/b&ids=c/d&fresh=1", "page=YS9i&prefix=a", "height=1e3&known_validators=-_ +", "%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		for _, req := range []message{
			new(serverv1.StatusRequest), new(serverv1.HeadsRequest), new(serverv1.WatchRequest), new(serverv1.StreamsRequest),
			new(serverv1.ProofsRequest), new(serverv1.LightBlockRequest), new(serverv1.HistoryRequest), new(serverv1.BlocksRequest),
		} {
			require.Contains(t, []codes.Code{codes.OK, codes.InvalidArgument}, status.Code(readQuery(query, req)))
		}
	})
}

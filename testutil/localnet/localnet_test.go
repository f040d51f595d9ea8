package localnet_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/cosmos/cosmos-sdk/codec"
	grpctypes "github.com/cosmos/cosmos-sdk/types/grpc"
	"github.com/cosmos/cosmos-sdk/types/query"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), localnet.Patience)
	t.Cleanup(cancel)
	return ctx
}

func update(network *localnet.Network, key, name, value string) *types.MsgUpdateState {
	return &types.MsgUpdateState{Owner: network.Address(key), Name: name, Values: [][]byte{[]byte(value)}}
}

func publish(t *testing.T, network *localnet.Network, name, value string) int64 {
	t.Helper()
	result, err := network.Commit(patient(t), localnet.Key, update(network, localnet.Key, name, value))
	require.NoError(t, err)
	return result.Height
}

func dialGRPC(t *testing.T, network *localnet.Network, address string) types.QueryClient {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(
		grpc.WaitForReady(true), grpc.ForceCodec(codec.NewProtoCodec(network.Codec.InterfaceRegistry()).GRPCCodec())))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return types.NewQueryClient(conn)
}

func at(ctx context.Context, height int64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, grpctypes.GRPCBlockHeightHeader, strconv.FormatInt(height, 10))
}

// get asks as a page of another origin would.
func get(t *testing.T, url string, height int64) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(patient(t), http.MethodGet, url, http.NoBody)
	require.NoError(t, err)
	request.Header.Set("Origin", "http://localhost:5173")
	request.Header.Set(grpctypes.GRPCBlockHeightHeader, strconv.FormatInt(height, 10))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, "*", response.Header.Get("Access-Control-Allow-Origin"))
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestQueries(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{})
	prefix := network.Address(localnet.Key) + "/"
	a, b := prefix+"a", prefix+"b"
	early := publish(t, network, "a", "old")
	publish(t, network, "b", "other")
	late := publish(t, network, "a", "new")

	t.Run("gRPC", func(t *testing.T) {
		node := dialGRPC(t, network, network.GRPC)
		for height, want := range map[int64]string{early: "old", late - 1: "old", late: "new"} {
			answer, err := node.Cell(at(ctx, height), &types.QueryCellRequest{Id: a})
			require.NoError(t, err)
			require.Equal(t, height, answer.Height)
			require.Equal(t, want, string(answer.Cell.Values[0]))
		}
		_, err := node.Cell(at(ctx, early), &types.QueryCellRequest{Id: b})
		require.Equal(t, codes.NotFound, status.Code(err))

		cells, err := node.Cells(at(ctx, late-1), &types.QueryCellsRequest{Ids: []string{a, b}})
		require.NoError(t, err)
		require.Equal(t, "old", string(cells.Streams[0].Cell.Values[0]))
		require.Equal(t, "other", string(cells.Streams[1].Cell.Values[0]))

		for height, want := range map[int64][]string{early: {a}, late: {a, b}} {
			var listed []string
			for page := (&query.PageRequest{Limit: 1}); ; {
				answer, err := node.Streams(at(ctx, height), &types.QueryStreamsRequest{Prefix: prefix, Pagination: page})
				require.NoError(t, err)
				require.Len(t, answer.Streams, 1)
				listed = append(listed, answer.Streams[0].ID)
				if page.Key = answer.Pagination.NextKey; page.Key == nil {
					break
				}
			}
			require.Equal(t, want, listed)
		}
	})

	t.Run("REST", func(t *testing.T) {
		encoded := func(value string) string { return `["` + base64.StdEncoding.EncodeToString([]byte(value)) + `"]` }
		for _, test := range []struct {
			path   string
			height int64
			status int
			want   string
		}{
			{"cell?id=" + a, late, http.StatusOK, encoded("new")},
			{"cell?id=" + a, early, http.StatusOK, encoded("old")},
			{"cell?id=" + b, early, http.StatusNotFound, "no such stream"},
			{"cell?id=a//b", late, http.StatusBadRequest, "invalid stream ID"},
			{"cells?ids=" + a + "&ids=" + b, late - 1, http.StatusOK, encoded("old")},
			{"streams?prefix=" + prefix + "&pagination.count_total=true", early, http.StatusOK, `"total":"1"`},
			{"streams?prefix=" + prefix + "&pagination.count_total=true", late, http.StatusOK, `"total":"2"`},
			{"params", early, http.StatusOK, `"max_value_bytes":65536`},
		} {
			code, body := get(t, network.REST+"/vstream/v1/"+test.path, test.height)
			require.Equal(t, test.status, code, body)
			require.Contains(t, body, test.want, test.path)
		}
	})

	t.Run("RPC", func(t *testing.T) {
		_, body := get(t, fmt.Sprintf("%s/header?height=%d", network.RPC, network.TrustHeight+1), 0)
		require.Contains(t, body, fmt.Sprintf("%X", network.TrustHash))

		node, err := rpchttp.New(network.RPC, "/websocket")
		require.NoError(t, err)
		require.NoError(t, node.Start())
		defer func() { require.NoError(t, node.Stop()) }()
		blocks, err := node.Subscribe(ctx, "", "tm.event='NewBlockHeader'")
		require.NoError(t, err)
		select {
		case <-blocks:
		case <-ctx.Done():
			t.Fatal("no event arrived")
		}
	})
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{BlockTime: time.Millisecond, Keys: []string{"bob"}})

	var senders errgroup.Group
	for i := range 40 {
		key := []string{localnet.Key, "bob"}[i%2]
		senders.Go(func() error {
			_, err := network.Commit(ctx, key, update(network, key, "log", "value"))
			return err
		})
	}
	require.NoError(t, senders.Wait())

	wrong := update(network, "bob", "log", "value")
	wrong.FirstSequence = 20
	_, err := network.Commit(ctx, "bob", wrong)
	require.ErrorIs(t, err, types.ErrWrongSequence, "refused by the estimate")
	hash, err := network.Broadcast(ctx, "bob", 200_000, wrong)
	require.NoError(t, err)
	_, err = network.WaitTx(ctx, hash)
	require.ErrorIs(t, err, types.ErrWrongSequence, "refused in a block")
	wrong.FirstSequence = 21
	_, err = network.Commit(ctx, "bob", wrong)
	require.NoError(t, err)

	_, err = network.Commit(ctx, "carol", wrong)
	require.ErrorContains(t, err, "Config.Keys")
}

func TestRestart(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{})
	restart := func() {
		get(t, network.RPC+"/status", 0) // This leaves a connection open.
		require.NoError(t, network.Stop())
		require.ErrorIs(t, network.WaitHeight(ctx, 1), devnet.ErrStopped)
		require.NoError(t, network.Start(ctx))
		code, body := get(t, network.RPC+"/block?height=1", 0)
		require.Equal(t, http.StatusOK, code)
		require.Contains(t, body, fmt.Sprintf("%X", network.TrustHash))
	}

	restart() // With no streams, and with stores that are empty.
	streams, err := dialGRPC(t, network, network.GRPC).Streams(at(ctx, 2), &types.QueryStreamsRequest{})
	require.NoError(t, err)
	require.Empty(t, streams.Streams)

	before := publish(t, network, "log", "before")
	restart()
	after := publish(t, network, "log", "after")
	answer, err := dialGRPC(t, network, network.GRPC).Cell(at(ctx, after), &types.QueryCellRequest{Id: network.Address(localnet.Key) + "/log"})
	require.NoError(t, err)
	require.EqualValues(t, 2, answer.Cell.Sequence)
	require.Equal(t, before, answer.Cell.Prior.Height)
}

func TestPruningFromALaterFirstBlock(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{
		BlockTime: time.Millisecond, KeepVersions: 1, Ticker: true, ChainID: "pruned-7",
		EditGenesis: func(genesis *genutiltypes.AppGenesis) { genesis.InitialHeight = 101 },
	})
	require.EqualValues(t, 101, network.TrustHeight)
	require.Equal(t, "pruned-7", network.ChainID())
	require.NoError(t, network.WaitHeight(ctx, 121))
	_, err := dialGRPC(t, network, network.GRPC).Cell(at(ctx, 110), &types.QueryCellRequest{Id: ticker.Stream})
	require.ErrorContains(t, err, "failed to load state")
}

func TestFourValidators(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{Validators: 4, BlockTime: 200 * time.Millisecond})
	node, err := network.Nodes[0].Client()
	require.NoError(t, err)
	validators, err := node.Validators(ctx, nil, nil, nil)
	require.NoError(t, err)
	require.Equal(t, 4, validators.Total)

	last := network.Nodes[3]
	require.NoError(t, last.Stop())
	height := publish(t, network, "log", "three are enough")
	require.NoError(t, last.Start())
	require.NoError(t, network.WaitHeight(ctx, height))
	answer, err := dialGRPC(t, network, last.GRPC).Cell(at(ctx, height), &types.QueryCellRequest{Id: network.Address(localnet.Key) + "/log"})
	require.NoError(t, err)
	require.Equal(t, "three are enough", string(answer.Cell.Values[0]))
}

func TestConflicts(t *testing.T) {
	t.Parallel()
	ctx, network := patient(t), localnet.New(t, localnet.Config{})
	_, err := localnet.Start(ctx, localnet.Config{Home: network.Home()})
	require.ErrorContains(t, err, "is in use")

	require.NoError(t, network.Stop())
	squatter, err := net.Listen("tcp", strings.TrimPrefix(network.REST, "http://"))
	require.NoError(t, err)
	require.ErrorIs(t, network.Start(ctx), devnet.ErrPortTaken)
	require.NoError(t, squatter.Close())
	require.NoError(t, network.Start(ctx), "a failed start holds on to nothing")
}

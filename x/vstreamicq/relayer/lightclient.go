package relayer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/cosmos/gogoproto/proto"
	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	commitmenttypes "github.com/cosmos/ibc-go/v10/modules/core/23-commitment/types"
	"github.com/cosmos/ibc-go/v10/modules/core/exported"
	ibctm "github.com/cosmos/ibc-go/v10/modules/light-clients/07-tendermint"

	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/vstream/client"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	clientQueries = "/ibc.core.client.v1.Query/"
	// maxClockDrift also has to cover the destination's block time, since a header is
	// compared with the time of its last block.
	maxClockDrift = 2 * time.Minute
	// rememberedStates is how many of the client's past heights an update can start from.
	rememberedStates = 32
)

// trusted is a consensus state that the destination's client holds.
type trusted struct {
	height         int64
	time           time.Time
	nextValidators []byte
}

// lightClient is the destination's IBC client of the source, as last read.
type lightClient struct {
	id    string
	state ibctm.ClientState
	// known rises to the latest. The earlier ones serve when a competitor's source is ahead of ours.
	known []trusted
}

func (c *lightClient) latest() trusted { return c.known[len(c.known)-1] }

// needsRefresh leaves two thirds of the trusting period for trouble.
func (c *lightClient) needsRefresh() bool {
	return time.Since(c.latest().time) > c.state.TrustingPeriod/3
}

func unpack(packed *codectypes.Any, into proto.Message) error {
	if want := codectypes.MsgTypeURL(into); packed.GetTypeUrl() != want {
		return fmt.Errorf("its type is %q, not %s", packed.GetTypeUrl(), want)
	}
	return proto.Unmarshal(packed.Value, into)
}

// readClient brings c up to date, and returns an error if it cannot verify the source.
func (r *Relayer) readClient(ctx context.Context, c *lightClient) error {
	var stored clienttypes.QueryClientStateResponse
	if err := r.destination.Query(ctx, clientQueries+"ClientState", 0, &clienttypes.QueryClientStateRequest{ClientId: c.id}, &stored); err != nil {
		if errors.Is(err, sdkerrors.ErrKeyNotFound) {
			return errors.New(`there is no such client; "query ibc client states" lists those that there are`)
		}
		return err
	}
	if err := unpack(stored.ClientState, &c.state); err != nil {
		return err
	}
	if source := r.config.Source.ChainID(); c.state.ChainId != source {
		return fmt.Errorf("it follows chain %q, and the source is %q", c.state.ChainId, source)
	}
	height := c.state.LatestHeight
	if len(c.known) == 0 || c.latest().height < int64(height.RevisionHeight) {
		var res clienttypes.QueryConsensusStateResponse
		request := &clienttypes.QueryConsensusStateRequest{ClientId: c.id, RevisionNumber: height.RevisionNumber, RevisionHeight: height.RevisionHeight}
		if err := r.destination.Query(ctx, clientQueries+"ConsensusState", 0, request, &res); err != nil {
			return err
		}
		var state ibctm.ConsensusState
		if err := unpack(res.ConsensusState, &state); err != nil {
			return err
		}
		c.known = append(c.known[max(0, len(c.known)-rememberedStates+1):], trusted{int64(height.RevisionHeight), state.Timestamp, state.NextValidatorsHash})
	}
	return nil
}

var errInactive = errors.New("nothing can be relayed until governance recovers it")

func (r *Relayer) checkActive(ctx context.Context, id string) error {
	var res clienttypes.QueryClientStatusResponse
	if err := r.destination.Query(ctx, clientQueries+"ClientStatus", 0, &clienttypes.QueryClientStatusRequest{ClientId: id}, &res); err != nil {
		return err
	}
	if res.Status != exported.Active.String() {
		return fmt.Errorf("client %s has the status %q: %w", id, res.Status, errInactive)
	}
	return nil
}

// ownClient returns an active client of the source that this account created, or "".
// Anyone can create one under any chain ID, so a stranger's is used only by name.
func (r *Relayer) ownClient(ctx context.Context) (string, error) {
	for page := (&query.PageRequest{Limit: query.DefaultLimit}); ; {
		var res clienttypes.QueryClientStatesResponse
		if err := r.destination.Query(ctx, clientQueries+"ClientStates", 0, &clienttypes.QueryClientStatesRequest{Pagination: page}, &res); err != nil {
			return "", err
		}
		for _, listed := range res.ClientStates {
			var state ibctm.ClientState
			if unpack(listed.ClientState, &state) != nil || state.ChainId != r.config.Source.ChainID() {
				continue
			}
			var made clienttypes.QueryClientCreatorResponse
			if err := r.destination.Query(ctx, clientQueries+"ClientCreator", 0, &clienttypes.QueryClientCreatorRequest{ClientId: listed.ClientId}, &made); err != nil {
				return "", fmt.Errorf("who created %s is unknown, so name a client: %w", listed.ClientId, err)
			}
			if made.Creator != r.destination.address {
				continue
			}
			if err := r.checkActive(ctx, listed.ClientId); !errors.Is(err, errInactive) {
				return listed.ClientId, err
			}
			r.log.Warn("passing over a client that is not active; its queries wait for governance to recover it", "client", listed.ClientId)
		}
		if page.Key = res.Pagination.GetNextKey(); len(page.Key) == 0 {
			return "", nil
		}
	}
}

func (r *Relayer) findOrCreateClient(ctx context.Context) (string, error) {
	if id, err := r.ownClient(ctx); id != "" || err != nil {
		return id, err
	}
	trusting, unbonding, err := r.periods(ctx)
	if err != nil {
		return "", err
	}
	snapshot, err := r.config.Source.Provable(ctx, streamtypes.JournalID)
	if err != nil {
		return "", err
	}
	header := snapshot.Header
	msg, err := clienttypes.NewMsgCreateClient(
		ibctm.NewClientState(header.ChainID, ibctm.DefaultTrustLevel, trusting, unbonding, maxClockDrift,
			r.sourceHeight(header.Height), commitmenttypes.GetSDKSpecs(), []string{"upgrade", "upgradedIBCState"}),
		ibctm.NewConsensusState(header.Time, commitmenttypes.NewMerkleRoot(header.AppHash), header.NextValidatorsHash),
		r.destination.address)
	if err != nil {
		return "", err
	}
	if err := r.send(ctx, []sdk.Msg{msg}, nil); err != nil {
		return "", fmt.Errorf("creating a client: %w", err)
	}
	id, err := r.ownClient(ctx)
	if id == "" && err == nil {
		return "", errors.New("a client was created, but the destination lists no active one")
	}
	r.log.Info("created a client", "client", id, "trusting_period", trusting)
	return id, err
}

func (r *Relayer) sourceHeight(height int64) clienttypes.Height {
	return clienttypes.NewHeight(clienttypes.ParseChainID(r.config.Source.ChainID()), uint64(height))
}

// updatesTo returns the messages, if any are needed, that give the client a verified header.
func (r *Relayer) updatesTo(ctx context.Context, target *cmttypes.LightBlock) ([]sdk.Msg, error) {
	for _, from := range slices.Backward(r.client.known) {
		switch {
		case from.height == target.Height:
			return nil, nil
		case from.height < target.Height:
			return r.updates(ctx, from, target)
		}
	}
	return nil, fmt.Errorf("the source is at height %d, behind the client at %d", target.Height, r.client.latest().height)
}

// updates goes by way of a header in between where the validators have changed too much.
func (r *Relayer) updates(ctx context.Context, from trusted, target *cmttypes.LightBlock) ([]sdk.Msg, error) {
	validators := target.ValidatorSet
	if !bytes.Equal(from.nextValidators, target.ValidatorsHash) {
		// The reader may no longer trust any header as old as the client's, so go by the hash.
		var err error
		if validators, err = r.config.Source.Validators(ctx, from.height+1, from.nextValidators); err != nil {
			return nil, fmt.Errorf("reading the validators that client %s trusts, which takes a source of its chain with block %d: %w",
				r.client.id, from.height+1, err)
		}
		if validators.Copy().VerifyCommitLightTrusting(target.ChainID, target.Commit, r.client.state.TrustLevel.ToTendermint()) != nil {
			return r.updatesInHalves(ctx, from, target)
		}
	}
	trustedSet, trustedErr := validators.ToProto()
	targetSet, targetErr := target.ValidatorSet.ToProto()
	if err := errors.Join(trustedErr, targetErr); err != nil {
		return nil, err
	}
	msg, err := clienttypes.NewMsgUpdateClient(r.client.id, &ibctm.Header{
		SignedHeader:      target.SignedHeader.ToProto(),
		ValidatorSet:      targetSet,
		TrustedHeight:     r.sourceHeight(from.height),
		TrustedValidators: trustedSet,
	}, r.destination.address)
	return []sdk.Msg{msg}, err
}

func (r *Relayer) updatesInHalves(ctx context.Context, from trusted, target *cmttypes.LightBlock) ([]sdk.Msg, error) {
	if target.Height == from.height+1 {
		return nil, fmt.Errorf("client %s trusts other validators at height %d than the source had: it follows another chain", r.client.id, target.Height)
	}
	middle, err := r.config.Source.Header(ctx, (from.height+target.Height+1)/2)
	if errors.Is(err, client.ErrBadRequest) || errors.Is(err, client.ErrTrustExpired) {
		return nil, fmt.Errorf("most validators have changed since the client's height, so the relayer needs an unexpired trust root at or below %d: %w",
			from.height, err)
	} else if err != nil {
		return nil, err
	}
	first, err := r.updates(ctx, from, middle)
	if err != nil {
		return nil, err
	}
	second, err := r.updates(ctx, trusted{middle.Height, middle.Time, middle.NextValidatorsHash}, target)
	return append(first, second...), err
}

package keeper_test

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// The two files hold the same state, as version 1 exports and stores it. Chains have
// such files, so never change these: a new format gets new ones, and must still open them.
func TestGoldenState(t *testing.T) {
	genesis, err := os.ReadFile("testdata/genesis-v1.json")
	require.NoError(t, err)
	text, err := os.ReadFile("testdata/store-v1.txt")
	require.NoError(t, err)
	stored := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		rawKey, err := hex.DecodeString(key)
		require.NoError(t, err)
		rawValue, err := hex.DecodeString(value)
		require.NoError(t, err)
		stored[string(rawKey)] = string(rawValue)
	}

	for name, open := range map[string]func(*fixture, vstreamicq.AppModule){
		"genesis": func(f *fixture, module vstreamicq.AppModule) {
			require.NoError(f, module.ValidateGenesis(f.Codec, f.TxConfig, genesis))
			module.InitGenesis(f.ctx(), f.Codec, genesis)
		},
		"store": func(f *fixture, _ vstreamicq.AppModule) {
			for key, value := range stored {
				storeOf(f.chainApp, types.StoreKey).Set([]byte(key), []byte(value))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			module := vstreamicq.NewAppModule(f.ICQKeeper)
			require.NoError(t, f.BankKeeper.SendCoinsFromAccountToModule(f.ctx(), f.owner, types.ModuleName, stake(3*500+90)))
			open(f, module)
			require.Equal(t, stored, dump(f.chainApp))
			require.JSONEq(t, string(genesis), string(module.ExportGenesis(f.ctx(), f.Codec)))

			// The open queries go on from where they stood.
			earned := f.gains(f.relayer)
			f.ok(&types.MsgAnswer{Relayer: f.relayer.String(), QueryID: 2, FirstSequence: 2, Values: []types.Step{
				{Height: 5, UnixNano: 1700000000000000000, Kind: streamtypes.EndStateOpen},
				{Height: 9, UnixNano: 1700000020500000001, Kind: streamtypes.EndStateFinished, Data: []byte("done")},
			}})
			f.expect(2, types.StatusEnded, "2 ", "3 END_STATE_FINISHED done")
			require.EqualValues(t, 20, earned())
			require.EqualValues(t, 7, f.register(f.request(types.ModeEvery)))

			require.NoError(t, f.ICQKeeper.EndBlock(f.ctx().WithBlockHeight(9000)))
			f.expect(3, types.StatusTimedOut)
			f.setTime(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
			f.expect(4, types.StatusTimedOut, "timeout")
			require.NoError(t, f.consumer.Retry(f.ctx(), 6, 0))
			f.expect(6, types.StatusTimedOut, "timeout")
			f.refused(types.ErrQueryNotFound, &types.MsgCancel{Owner: f.owner.String(), QueryID: 1})
		})
	}
}

package devnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	cmtcfg "github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/libs/tempfile"
	cmttypes "github.com/cometbft/cometbft/types"

	"cosmossdk.io/math"

	"github.com/cosmos/cosmos-sdk/crypto/hd"
	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	govtypes "github.com/cosmos/cosmos-sdk/x/gov/types"
	govv1 "github.com/cosmos/cosmos-sdk/x/gov/types/v1"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/ticker"
)

const (
	keyBalance     = 1_000_000_000_000_000
	validatorStake = 1_000_000_000
	// votingPeriod is short enough to try a proposal by hand.
	votingPeriod = 30 * time.Second
)

// ErrNoChain means that a home holds no chain yet.
var ErrNoChain = errors.New("no chain in this home")

// Chain is what was fixed when a chain was created.
type Chain struct {
	ID         string
	Validators int
	Ticker     bool
	// Imported says that the genesis carries the streams of an earlier chain.
	Imported bool
}

// ReadChain describes the chain in home, or returns [ErrNoChain].
func ReadChain(home string) (Chain, error) {
	genesis, err := genutiltypes.AppGenesisFromFile(genesisFile(home))
	if errors.Is(err, fs.ErrNotExist) {
		return Chain{}, ErrNoChain
	} else if err != nil {
		return Chain{}, err
	}
	var state struct {
		Ticker  ticker.Genesis
		VStream struct{ Streams []struct{} }
	}
	if err := json.Unmarshal(genesis.AppState, &state); err != nil {
		return Chain{}, fmt.Errorf("read %s: %w", genesisFile(home), err)
	}
	chain := Chain{ID: genesis.ChainID, Validators: 1, Ticker: state.Ticker.Enabled, Imported: len(state.VStream.Streams) > 0}
	for chain.Validators < MaxValidators && exists(genesisFile(nodeHome(home, chain.Validators))) {
		chain.Validators++
	}
	return chain, nil
}

func genesisFile(home string) string { return filepath.Join(home, "config", "genesis.json") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// createChain writes the keys and genesis files of a new chain. The first node's genesis comes
// last, so an interrupted run leaves no chain behind and is simply repeated.
func createChain(config Config, blank *app.App, keys keyring.Keyring) error {
	if err := os.RemoveAll(filepath.Dir(nodeHome(config.Home, 1))); err != nil {
		return err
	}
	state, err := newState(config, blank, keys)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	genesis := genutiltypes.NewAppGenesisWithVersion(config.ChainID, encoded)
	genesis.Consensus.Params = cmttypes.DefaultConsensusParams()
	if config.EditGenesis != nil {
		config.EditGenesis(genesis)
	}
	if err := genesis.ValidateAndComplete(); err != nil {
		return err
	}
	if encoded, err = json.MarshalIndent(genesis, "", "  "); err != nil {
		return err
	}
	for index := config.Validators - 1; index >= 0; index-- {
		if err := tempfile.WriteFileAtomic(genesisFile(nodeHome(config.Home, index)), encoded, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// founders collects the accounts and validators of a new chain.
type founders struct {
	keys        keyring.Keyring
	accounts    authtypes.GenesisAccounts
	balances    []banktypes.Balance
	validators  []stakingtypes.Validator
	delegations []stakingtypes.Delegation
}

func newState(config Config, blank *app.App, keys keyring.Keyring) (app.GenesisState, error) {
	f := founders{keys: keys}
	for _, name := range append([]string{Key}, config.Keys...) {
		if _, err := f.addAccount(name); err != nil {
			return nil, err
		}
	}
	for index := range config.Validators {
		if err := f.addValidator(index, nodeHome(config.Home, index)); err != nil {
			return nil, err
		}
	}
	accounts, err := authtypes.PackAccounts(f.accounts)
	if err != nil {
		return nil, err
	}

	var (
		state = blank.DefaultGenesis()
		auth  authtypes.GenesisState
		bank  banktypes.GenesisState
		stake stakingtypes.GenesisState
		gov   govv1.GenesisState
	)
	state[ticker.ModuleName] = ticker.Genesis{Enabled: config.Ticker}.JSON()
	err = errors.Join(
		blank.EditGenesis(state, authtypes.ModuleName, &auth, func() { auth.Accounts = accounts }),
		blank.EditGenesis(state, banktypes.ModuleName, &bank, func() {
			// Staking moves the stake to the bonded pool as it bonds the validators.
			pool := authtypes.NewModuleAddress(stakingtypes.NotBondedPoolName)
			f.balances = append(f.balances, balance(pool, validatorStake*int64(config.Validators)))
			bank.Balances = f.balances
		}),
		blank.EditGenesis(state, stakingtypes.ModuleName, &stake, func() {
			stake.Validators, stake.Delegations = f.validators, f.delegations
		}),
		blank.EditGenesis(state, govtypes.ModuleName, &gov, func() {
			gov.Params.VotingPeriod, gov.Params.ExpeditedVotingPeriod = new(votingPeriod), new(votingPeriod/2)
		}),
	)
	if err == nil && config.EditState != nil {
		err = config.EditState(blank.Encoding, state)
	}
	return state, err
}

// addAccount funds the named key, and creates it unless the keyring has it.
func (f *founders) addAccount(name string) (sdk.AccAddress, error) {
	record, err := f.keys.Key(name)
	if errors.Is(err, sdkerrors.ErrKeyNotFound) {
		record, _, err = f.keys.NewMnemonic(name, keyring.English, sdk.FullFundraiserPath, keyring.DefaultBIP39Passphrase, hd.Secp256k1)
	}
	if err != nil {
		return nil, fmt.Errorf("create key %s: %w", name, err)
	}
	address, err := record.GetAddress()
	if err != nil {
		return nil, fmt.Errorf("read key %s: %w", name, err)
	}
	f.accounts = append(f.accounts, authtypes.NewBaseAccount(address, nil, uint64(len(f.accounts)), 0))
	f.balances = append(f.balances, balance(address, keyBalance))
	return address, nil
}

// addValidator creates a node's keys in home. Its whole stake is delegated by [Key].
func (f *founders) addValidator(index int, home string) error {
	name := fmt.Sprintf("validator%d", index)
	operator, err := f.addAccount(name)
	if err != nil {
		return err
	}
	if err := makeFolders(home); err != nil {
		return err
	}
	_, consensusKey, err := genutil.InitializeNodeValidatorFiles(cmtcfg.DefaultConfig().SetRoot(home))
	if err != nil {
		return fmt.Errorf("create the node keys of %s: %w", name, err)
	}
	validator, err := stakingtypes.NewValidator(sdk.ValAddress(operator).String(), consensusKey, stakingtypes.Description{Moniker: name})
	if err != nil {
		return err
	}
	validator, shares := validator.AddTokensFromDel(math.NewInt(validatorStake))
	f.validators = append(f.validators, validator)
	f.delegations = append(f.delegations, stakingtypes.NewDelegation(f.balances[0].Address, validator.OperatorAddress, shares))
	return nil
}

func balance(address sdk.AccAddress, amount int64) banktypes.Balance {
	return banktypes.Balance{Address: address.String(), Coins: sdk.NewCoins(sdk.NewInt64Coin(app.Denom, amount))}
}

func makeFolders(home string) error {
	return errors.Join(os.MkdirAll(filepath.Join(home, "config"), 0o700), os.MkdirAll(filepath.Join(home, "data"), 0o700))
}

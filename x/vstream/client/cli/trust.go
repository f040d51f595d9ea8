package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func trustCommand() *cobra.Command {
	show := func(use, short string) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Example: cmdline.Examples("trust show"), Args: cobra.NoArgs, RunE: reading(showTrust)}
		addOutputFlag(cmd)
		return cmd
	}
	cmd := show("trust", "Show or set the block from which readers verify")
	cmd.Long = `Show or set the trust root: the block from which readers verify all later headers.

Take its height and hash from somewhere other than the nodes that you will read from. It lasts for
as long as some reader uses this home once in each trusting period. Once readers have seen two
validly signed headers conflict, they read nothing until the root is another block.`
	cmd.Example = cmdline.Examples("trust show", "trust set --height 1200 --hash 9F86D0…", "trust set --from-node --node http://localhost:26657")
	cmd.AddCommand(show("show", "Show the trust root, the newest header verified from it, and any conflict"), trustSetCommand())
	return cmd
}

func showTrust(cmd *cobra.Command, _ []string) error {
	out, err := newPrinter(cmd)
	if err != nil {
		return err
	}
	home := cmdline.Home(cmd)
	settings, err := cmdline.ReadSettings(home)
	if err != nil {
		return err
	}
	config := readerConfig(home, settings, cmdline.Connection{}) // no source is asked, so no key is needed
	unbonding, err := loadTrust(home, &config)
	if err != nil {
		return err
	}
	root := config.Trust
	if root.Height == 0 {
		return noTrustRoot(cmd)
	}
	newest, err := client.SavedHeader(config)
	if err != nil {
		return err
	}
	conflict := client.SavedConflict(config)
	if conflict != nil && !errors.Is(conflict, client.ErrVerification) {
		return conflict
	}
	period := cmp.Or(config.TrustingPeriod, client.DefaultTrustingPeriod)
	// The TypeScript client takes this as its trust, and starts from the verified header.
	status := struct {
		ChainID        string    `json:"chain_id"`
		Height         int64     `json:"height"`
		Hash           string    `json:"hash"`
		VerifiedHeight int64     `json:"verified_height,omitzero"`
		VerifiedHash   string    `json:"verified_hash,omitzero"`
		Period         float64   `json:"trusting_period_seconds"`
		Unbonding      float64   `json:"unbonding_time_seconds,omitzero"`
		Expires        time.Time `json:"expires,omitzero"`
		Conflict       string    `json:"conflict,omitzero"`
	}{ChainID: root.ChainID, Height: root.Height, Hash: fmt.Sprintf("%X", root.Hash), Period: period.Seconds(), Unbonding: unbonding.Seconds()}
	lasts := period.String() + "; keep it below the unbonding time, which is not known"
	if unbonding > 0 {
		lasts = fmt.Sprintf("%s, below the unbonding time of %s", period, unbonding)
	}
	progress := "nothing yet"
	if newest != nil {
		status.VerifiedHeight, status.VerifiedHash = newest.Height, newest.Hash().String()
		status.Expires = newest.Time.Add(period).UTC()
		progress = fmt.Sprintf("up to height %d, trusted until %s", newest.Height, status.Expires.Format(time.RFC3339))
	}
	if conflict != nil {
		status.Conflict = conflict.Error()
		progress += "\nconflict  " + printable([]byte(status.Conflict))
	}
	if out.json {
		err = out.object(status)
	} else {
		err = out.line(fmt.Appendf(nil, "%speriod    %s\nverified  %s", describeRoot(root), lasts, progress))
	}
	return errors.Join(err, out.Flush())
}

func describeRoot(root client.TrustRoot) string {
	return fmt.Sprintf("chain     %s\nheight    %d\nhash      %X\n", printable([]byte(root.ChainID)), root.Height, root.Hash)
}

type trustFlags struct {
	chainID, hash string
	height        int64
	quorum        int
	fromNode, yes bool
}

func trustSetCommand() *cobra.Command {
	const flagFromNode, flagQuorum = "from-node", "quorum"
	var f trustFlags
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Set the trust root, by height and hash, from a node or from a quorum",
		Long: `Set the trust root, by height and hash, from a node or from a quorum.

A node that supplies the root can make up a whole chain, so --from-node shows what it got and asks
first. Use it with a node of your own, or compare the hash with one from elsewhere.

--quorum K takes a block on which K of the nodes and servers agree. K of them together can make up a
whole chain, so name sources that different people run.

A node also proves the chain's unbonding time, and the trusting period is kept below it.
With --hash, that takes a node from --node or reader.toml.`,
		Example: cmdline.Examples("trust set --chain-id mychain-1 --height 1200 --hash 9F86D0…", "trust set --from-node --node http://localhost:26657 --yes",
			"trust set --quorum 2 --node https://rpc.one.example --node https://rpc.two.example --node https://rpc.three.example"),
		Args: cobra.NoArgs,
		RunE: reading(func(cmd *cobra.Command, _ []string) error {
			choose := f.givenRoot
			if f.fromNode {
				choose = f.nodeRoot
			} else if cmd.Flags().Changed(flagQuorum) {
				choose = f.quorumRoot
			}
			root, err := choose(cmd)
			if err != nil {
				return err
			}
			if err := writeTrust(cmdline.Home(cmd), homeTrust{root, f.unbondingTime(cmd, root)}); err != nil {
				return err
			}
			return showTrust(cmd, nil)
		}),
	}
	set := cmd.Flags()
	set.Int64Var(&f.height, flags.FlagHeight, 0, "the block's height (default without --hash: the newest)")
	set.StringVar(&f.hash, flagHash, "", "the block's hash, in hex")
	set.StringVar(&f.chainID, flags.FlagChainID, "", "the chain's ID (default: that of client.toml, or of the node)")
	set.BoolVar(&f.fromNode, flagFromNode, false, "take the hash from the node, unverified")
	set.BoolVarP(&f.yes, flags.FlagSkipConfirmation, "y", false, "accept the node's hash without asking")
	set.IntVar(&f.quorum, flagQuorum, 0, "take the hash on which `K` of the nodes and servers agree, from 2 up")
	cmd.MarkFlagsOneRequired(flagHash, flagFromNode, flagQuorum)
	cmd.MarkFlagsMutuallyExclusive(flagHash, flagFromNode, flagQuorum)
	addSourceFlags(cmd)
	addOutputFlag(cmd)
	return cmd
}

func (f *trustFlags) givenRoot(cmd *cobra.Command) (client.TrustRoot, error) {
	hash, err := parseHash(f.hash)
	if err != nil {
		return client.TrustRoot{}, usagef("%w", err)
	}
	root := client.TrustRoot{ChainID: cmp.Or(f.chainID, "unknown"), Height: f.height, Hash: hash}
	if err := root.Validate(); err != nil || f.chainID != "" {
		return root, err
	}
	if root.ChainID = sdkclient.GetClientContextFromCmd(cmd).ChainID; root.ChainID != "" && !cmd.Flags().Changed(flags.FlagNode) {
		return root, nil
	}
	// The hash covers the chain ID, so a node that names a wrong one fails the first read.
	claimed, err := unverifiedRoot(cmd, 0)
	if err != nil {
		return root, fmt.Errorf("give --chain-id, since no node can name the chain: %w", err)
	}
	root.ChainID = claimed.ChainID
	return root, nil
}

// unbondingTime returns 0 if it cannot be read. A root that is given whole needs no
// connection, so then only a node that was named is asked.
func (f *trustFlags) unbondingTime(cmd *cobra.Command, root client.TrustRoot) time.Duration {
	settings, _ := cmdline.ReadSettings(cmdline.Home(cmd)) // showing the root reports a bad file
	if f.hash != "" && !cmd.Flags().Changed(flags.FlagNode) && len(settings.Nodes) == 0 {
		return 0
	}
	unbonding, err := readUnbondingTime(cmd, root)
	if err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: the chain's unbonding time was not read (%s); keep trusting-period in %s below it\n",
			printable([]byte(err.Error())), cmdline.ReaderFile)
	}
	return unbonding
}

func (f *trustFlags) quorumRoot(cmd *cobra.Command) (client.TrustRoot, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return client.TrustRoot{}, err
	}
	config.Trust.ChainID = f.chainID
	return client.QuorumRoot(cmd.Context(), config, f.quorum, f.height)
}

func (f *trustFlags) nodeRoot(cmd *cobra.Command) (client.TrustRoot, error) {
	if f.height < 0 {
		return client.TrustRoot{}, usagef("--height is %d, and must be positive", f.height)
	}
	root, err := unverifiedRoot(cmd, f.height)
	switch {
	case err != nil:
		return root, err
	case f.chainID != "" && f.chainID != root.ChainID:
		return root, fmt.Errorf("the node is on the chain %q, not %q", root.ChainID, f.chainID)
	case f.yes:
		return root, nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "The node says, and nothing verifies:\n%s", describeRoot(root))
	if stdin, ok := cmd.InOrStdin().(*os.File); ok && cmdline.IsTerminal(stdin) {
		fmt.Fprint(cmd.ErrOrStderr(), "Trust this block? [y/N] ")
		answers := make(chan string, 1)
		go func() {
			answer, _ := bufio.NewReader(stdin).ReadString('\n') // no answer is a no
			answers <- strings.ToLower(strings.TrimSpace(answer))
		}()
		select {
		case answer := <-answers:
			if answer == "y" || answer == "yes" {
				return root, nil
			}
		case <-cmd.Context().Done():
		}
	}
	return root, errors.New("the trust root is unchanged; to take it from the node, answer yes or give --yes")
}

func unverifiedRoot(cmd *cobra.Command, height int64) (client.TrustRoot, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return client.TrustRoot{}, err
	}
	return client.UnverifiedRoot(cmd.Context(), config, height)
}

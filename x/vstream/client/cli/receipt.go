package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

const flagHash = "hash"

func proveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prove ID SEQUENCE",
		Short: "Write a receipt for one entry, which anyone can verify without a network",
		Long: `Write a receipt for one entry to standard output, which anyone can verify without a network.

It takes a stream server, and an entry that is not older than the chain's log. For an entry that a
fork inherited, the receipt is that of the ancestor that published it.

The receipt is under the newest header, so proving again renews it. It also carries this home's trust
root, and so verifies against that root until it expires. The exit status is 6 if there is no such entry.`,
		Example: cmdline.Examples("prove ticker/blocks 5 > receipt.json"),
		Args:    cobra.ExactArgs(2),
		RunE: reading(func(cmd *cobra.Command, args []string) error {
			sequence, err := strconv.ParseUint(args[1], 10, 64)
			if err != nil || sequence == 0 {
				return usagef("the sequence is %.40q; give a number from 1 up", args[1])
			}
			reader, err := dial(cmd, args[:1])
			if err != nil {
				return err
			}
			defer reader.Close()
			receipt, err := reader.Prove(cmd.Context(), args[0], sequence)
			if err != nil {
				return err
			}
			if publisher := receipt.Entry.Stream; publisher != args[0] {
				cmd.PrintErrf("note: the receipt is for %s, which published this entry; that %s inherited it from there is a hint, and not proved\n", publisher, args[0])
			}
			if _, err = cmd.OutOrStdout().Write(receipt.Text); err == nil {
				cmd.PrintErrln("proved", under(receipt))
			}
			return err
		}),
	}
	AddReaderFlags(cmd)
	return cmd
}

func under(receipt *client.Receipt) string {
	header := receipt.Header
	return fmt.Sprintf("under block %d of %s, whose hash is %X", header.Height, printable([]byte(header.ChainID)), header.Hash)
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE [--hash H]",
		Short: "Check a receipt without a network, and print its entry",
		Long: `Check a receipt without a network, and print its entry as JSON. The file - is standard input.

It verifies from the home's trust root, or from the block with --hash. Take that from a source that you
trust, never from whoever sent the receipt. The hash of the receipt's own header verifies it for good, an
earlier block's for the trusting period, and a newer block's not at all.

The file is UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell saves it. The exit status
is 5 if the receipt does not verify.`,
		Example: cmdline.Examples("verify receipt.json", "verify receipt.json --hash 9F86D0…"),
		Args:    cobra.ExactArgs(1),
		RunE: reading(func(cmd *cobra.Command, args []string) error {
			checker, err := homeChecker(cmd)
			if err != nil {
				return err
			}
			text, err := readReceipt(cmd, args[0])
			if err != nil {
				return err
			}
			receipt, err := client.VerifyReceipt(text, checker)
			if err != nil {
				return err
			}
			if _, err = cmd.OutOrStdout().Write(append(receipt.Entry.AppendJSON(nil), '\n')); err == nil {
				cmd.PrintErrln("verified", under(receipt))
			}
			return err
		}),
	}
	cmd.Flags().String(flagHash, "", "the `HASH` of a trusted block, in hex (default: the home's trust root)")
	addTrustingPeriodFlag(cmd)
	return cmd
}

// homeChecker reads no source's address, so a checker needs none of the keys that they name.
func homeChecker(cmd *cobra.Command) (checker client.Checker, err error) {
	home := cmdline.Home(cmd)
	if home == "" {
		return checker, errNoHome
	}
	settings, err := cmdline.ReadSettings(home)
	if err != nil {
		return checker, err
	}
	config := readerConfig(home, settings, cmdline.Connection{})
	period, _ := cmd.Flags().GetDuration(flagTrustingPeriod)
	config.TrustingPeriod = cmp.Or(period, config.TrustingPeriod)
	_, err = loadTrust(home, &config)
	checker = client.Checker{Root: config.Trust, TrustingPeriod: config.TrustingPeriod, StateDir: config.StateDir}
	if cmd.Flags().Changed(flagHash) {
		text, _ := cmd.Flags().GetString(flagHash)
		hash, err := parseHash(text)
		if err != nil {
			return checker, usagef("%w", err)
		}
		if !bytes.Equal(hash, checker.Root.Hash) {
			checker.Root = client.TrustRoot{Hash: hash}
		}
		return checker, nil
	}
	if err == nil && checker.Root.Height == 0 {
		err = usagef("the home %s has no trust root, and one inside a receipt is never believed: give --%s the hash of a block that you trust", home, flagHash)
	}
	return checker, err
}

// readReceipt reads one byte beyond the limit, for the verifier to refuse.
func readReceipt(cmd *cobra.Command, path string) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	var text []byte
	done := make(chan error, 1)
	go func() { // a terminal or a pipe may never end, and an interrupt must
		var err error
		text, err = io.ReadAll(io.LimitReader(textfile.NewReader(input), client.MaxReceiptBytes+1))
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-cmd.Context().Done():
		return nil, errors.New("interrupted while reading the receipt")
	}
}

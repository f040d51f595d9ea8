package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	readercli "github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/maintain"
)

// shownGaps bounds each list in the status for people.
const shownGaps = 20

func archiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "archive",
		Short:   "Inspect, back up, repair and move a stream server's archive",
		Long:    "Inspect, back up, repair and move a stream server's archive. All but restore work while servers use it.",
		Example: cmdline.Examples("archive status", "archive backup archive.backup"),
	}
	verify := onArchive(&cobra.Command{
		Use:   "verify",
		Short: "Check every cell, block and hash against the chain's proved heads",
		Long: `Check every cell and block, and the log's tree, against the chain's proved heads.

The exit status is 5 if anything is wrong, and 4 if nothing is but the archive has gaps.`,
		Example: cmdline.Examples("archive verify --node http://localhost:26657"),
		Args:    cobra.NoArgs,
	}, verifyArchive)
	readercli.AddReaderFlags(verify)
	cmd.AddCommand(verify, backupCommand(), restoreCommand(), repairCommand(), compactCommand(),
		onArchive(&cobra.Command{
			Use: "status", Short: "Show how far the archive reaches, and what it lacks",
			Example: cmdline.Examples("archive status -o json"), Args: cobra.NoArgs,
		}, showStatus),
		onArchive(&cobra.Command{
			Use: "export FILE", Short: "Write all history to a file, or with - to standard output",
			Example: cmdline.Examples("archive export history.bin", "archive export - | gzip >history.bin.gz"), Args: cobra.ExactArgs(1),
		}, exportArchive),
		onArchive(&cobra.Command{
			Use:   "import FILE",
			Short: "Add an archive's export, or the streams of an exported genesis",
			Long: `Add an archive's export, or the streams of an exported genesis. With - it reads standard input.

After a restart from an export, import the genesis file that the new chain started from: it alone
has the old chain's last block. If the file is damaged or contradicts the archive, nothing changes.

The file is not checked against the chain, so run verify after importing someone else's. It is added
in one transaction, for which a live server's ingest waits.`,
			Example: cmdline.Examples("archive import history.bin", "archive import genesis.json"), Args: cobra.ExactArgs(1),
			PreRunE: func(_ *cobra.Command, args []string) (err error) { // before a new archive is made for it
				if args[0] != "-" {
					_, err = os.Stat(args[0])
				}
				return err
			},
		}, importArchive))
	return cmd
}

// outcome is a result in its two forms.
type outcome struct {
	json any
	text string
}

// onArchive completes a command that works on the open archive and may have a result, even beside an error.
func onArchive(cmd *cobra.Command, run func(*cobra.Command, []string, *archive.Archive) (*outcome, error)) *cobra.Command {
	cmd.Flags().String("db", server.DefaultConfig(shownHome).DB, "the archive: an SQLite file's `PATH`, or a postgres:// URL")
	format := cmd.Flags().StringP(flags.FlagOutput, "o", "", "`format`: text or json (default: text on a terminal, otherwise JSON)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format != "" && *format != flags.OutputFormatText && *format != flags.OutputFormatJSON {
			return readercli.WithExitCode(fmt.Errorf("%w: --output is %q; give text or json", client.ErrBadRequest, *format))
		}
		config, err := loadConfig(cmdline.Home(cmd), cmd.Flags())
		if err != nil {
			return err
		}
		if err := archive.CheckLocation(config.DB); err != nil {
			return readercli.WithExitCode(fmt.Errorf("%w: %w", client.ErrBadRequest, err))
		}
		fills := cmd.Name() == "import" || cmd.Name() == "restore"
		if _, err := os.Stat(config.DB); err != nil && !archive.IsPostgres(config.DB) && !fills {
			return fmt.Errorf("there is no archive: %w; give the server's --home or --db", err)
		}
		a, err := archive.Open(cmd.Context(), config.DB, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		result, err := run(cmd, args, a)
		if out := cmd.OutOrStdout(); result != nil && (*format == flags.OutputFormatText || *format == "" && cmdline.IsTerminal(out)) {
			fmt.Fprintln(out, result.text)
		} else if result != nil {
			err = errors.Join(err, json.NewEncoder(out).Encode(result.json))
		}
		return readercli.WithExitCode(errors.Join(err, a.Close()))
	}
	return cmd
}

type span struct {
	Stream      string `json:"stream,omitempty"`
	First       uint64 `json:"first"`
	Last        uint64 `json:"last"`
	FirstHeight int64  `json:"first_height,omitempty"`
	LastHeight  int64  `json:"last_height"`
}

func showStatus(cmd *cobra.Command, _ []string, a *archive.Archive) (*outcome, error) {
	return archive.Read(cmd.Context(), a, func(tx *archive.Tx) (*outcome, error) {
		state, stateErr := tx.State()
		ranges, rangesErr := tx.Missing(0, 0)
		gaps, gapsErr := tx.Gaps(nil)
		holder, kept, holderErr := tx.RetentionHolder()
		if err := errors.Join(stateErr, rangesErr, gapsErr, holderErr); err != nil {
			return nil, err
		}
		text := fmt.Sprintf("archive  %s\nchain    %q\nheight   %d\njournal  %d entries", a, state.ChainID, state.Height, state.Position)
		if state.Pruned > 0 {
			text += fmt.Sprintf("\npruned   through entry %d, at height %d", state.Pruned, state.PrunedHeight)
		}
		if state.Trimmed > state.Pruned {
			text += fmt.Sprintf("\ntrimmed  of some prefixes through entry %d", state.Trimmed)
		}
		if holder != "" {
			text += fmt.Sprintf("\nkept     after entry %d, whatever the retention, for the listener %s", kept, holder)
		}
		if state.Boundary > 0 {
			text += fmt.Sprintf("\nrestart  at entry %d", state.Boundary)
		}
		if state.LogFirst > 0 {
			text += fmt.Sprintf("\nlog      from entry %d, hashed through entry %d", state.LogFirst, state.Hashed)
		}
		missing, lacking := []span{}, []span{}
		for i, r := range ranges {
			if missing = append(missing, span{"", r.First, r.Last, r.FirstHeight, r.LastHeight}); i < shownGaps {
				text += fmt.Sprintf("\nmissing  entries %d to %d, within heights %d to %d", r.First, r.Last, r.FirstHeight, r.LastHeight)
			}
		}
		for i, gap := range gaps {
			if lacking = append(lacking, span{gap.Stream, gap.First, gap.Last, 0, gap.LastHeight}); i < shownGaps {
				text += fmt.Sprintf("\ngap      %s, sequences %d to %d", gap.Stream, gap.First, gap.Last)
			}
		}
		if len(ranges) > shownGaps || len(gaps) > shownGaps {
			text += fmt.Sprintf("\nin all   %d missing ranges and %d gaps; -o json lists them", len(ranges), len(gaps))
		}
		return &outcome{map[string]any{
			"chain_id": state.ChainID, "height": state.Height, "journal_sequence": state.Position, "pruned_sequence": state.Pruned,
			"trimmed_sequence": state.Trimmed, "restart_sequence": state.Boundary, "log_first_sequence": state.LogFirst, "hashed_sequence": state.Hashed,
			"missing": missing, "gaps": lacking, "retention_held_by": holder,
		}, text}, nil
	})
}

func verifyArchive(cmd *cobra.Command, _ []string, a *archive.Archive) (*outcome, error) {
	config, err := serverConfig(cmd, false)
	if err != nil {
		return nil, err
	}
	if config.Reader.NoVerify {
		return nil, fmt.Errorf("%w: an archive cannot be verified with --no-verify", client.ErrBadRequest)
	}
	r, err := maintain.Verify(cmd.Context(), a, config.Reader)
	if err != nil {
		return nil, err
	}
	if r.Gaps+r.Unlinked > 0 || r.Missing > 0 {
		err = fmt.Errorf(`%w: nothing is wrong, but the archive has %d gaps, lacks the blocks of %d journal entries, and cannot link %d cells to a proof; see "archive status"`,
			client.ErrGap, r.Gaps, r.Missing, r.Unlinked)
	}
	return &outcome{r, fmt.Sprintf("verified %d cells of %d streams, %d blocks and %d hashes of the log, against height %d", r.Cells, r.Streams, r.Blocks, r.Hashes, r.Height)}, err
}

func exportArchive(cmd *cobra.Command, args []string, a *archive.Archive) (*outcome, error) {
	if args[0] == "-" {
		if cmdline.IsTerminal(cmd.OutOrStdout()) {
			return nil, fmt.Errorf("%w: an export is binary; redirect it, or name a file", client.ErrBadRequest)
		}
		_, err := maintain.Export(cmd.Context(), a, cmd.OutOrStdout())
		return nil, err
	}
	var counts maintain.Counts
	err := writeWhole(args[0], func(file *os.File) (err error) {
		counts, err = maintain.Export(cmd.Context(), a, file)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &outcome{counts, fmt.Sprintf("exported %d blocks and %d cells", counts.Blocks, counts.Cells)}, nil
}

// writeWhole has write fill a new file that only its owner can read, and gives that its name once it is whole.
func writeWhole(name string, write func(*os.File) error) error {
	if _, err := os.Lstat(name); err == nil {
		return fmt.Errorf("%s exists; remove it, or choose another name", name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}

func importArchive(cmd *cobra.Command, args []string, a *archive.Archive) (*outcome, error) {
	in := cmd.InOrStdin()
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	counts, err := maintain.Import(cmd.Context(), a, in)
	if err != nil {
		return nil, fmt.Errorf("nothing was imported from %s: %w", args[0], err)
	}
	return &outcome{counts, fmt.Sprintf("imported %d blocks and %d cells", counts.Blocks, counts.Cells)}, nil
}

package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	readercli "github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/maintain"
)

func backupCommand() *cobra.Command {
	return onArchive(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy everything to a new file: history, light blocks, listeners and tokens",
		Long: `Copy everything, as of one moment, to a new file: history, light blocks, listeners and tokens.

It runs beside a live server. The file holds webhooks' secrets, so only its owner can read it. The
copy is then checked: if it shares damage with the archive, it is kept, and the exit status is 5.`,
		Example: cmdline.Examples("archive backup archive.backup"), Args: cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, args []string, a *archive.Archive) (*outcome, error) {
		if args[0] == "-" {
			return nil, fmt.Errorf("%w: a backup is a database, and needs a file", client.ErrBadRequest)
		}
		var damage []*archive.Damage
		err := writeWhole(args[0], func(file *os.File) (err error) {
			damage, err = a.Backup(cmd.Context(), file.Name())
			return err
		})
		if errors.Is(err, archive.ErrDamaged) {
			return nil, fmt.Errorf(`%w: no backup was made: %w; run "archive repair"`, client.ErrVerification, err)
		} else if err != nil {
			return nil, err
		}
		file, err := os.Stat(args[0])
		if err != nil {
			return nil, err
		}
		if len(damage) > 0 {
			err = fmt.Errorf(`%w: the backup was made, but %w; run "archive repair", and make another`, client.ErrVerification, damage[0])
		}
		return &outcome{map[string]any{"bytes": file.Size()}, fmt.Sprintf("backed up %d bytes", file.Size())}, err
	})
}

func restoreCommand() *cobra.Command {
	return onArchive(&cobra.Command{
		Use:   "restore FILE",
		Short: "Fill a new archive from a backup",
		Long: `Fill a new archive from a backup, in SQLite or PostgreSQL, whichever the backup came from.

It never overwrites an archive that is in use. Listeners go on from where they stood at the backup,
so they deliver again what was acknowledged since.

A backup is an SQLite file with a checksum. Restore it with a release that has the same schema version.`,
		Example: cmdline.Examples("archive restore archive.backup", "archive restore archive.backup --db postgres://vstream@localhost/streams"),
		Args:    cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, args []string) error { // before a new archive is made for it
			if _, err := os.Stat(args[0]); err != nil {
				return err
			}
			return nothingRestored(args[0], archive.CheckBackup(cmd.Context(), args[0]))
		},
	}, func(cmd *cobra.Command, args []string, a *archive.Archive) (*outcome, error) {
		if err := a.Restore(cmd.Context(), args[0]); err != nil {
			return nil, nothingRestored(args[0], err)
		}
		return showStatus(cmd, nil, a)
	})
}

func nothingRestored(name string, err error) error {
	if err != nil {
		return fmt.Errorf("nothing was restored from %s: %w", name, err)
	}
	return nil
}

func repairCommand() *cobra.Command {
	var giveUp bool
	cmd := onArchive(&cobra.Command{
		Use:   "repair",
		Short: "Read the whole archive, and fetch again whatever is damaged",
		Long: `Read the whole archive, and fetch again whatever is damaged, from nodes or other servers.

An SQLite table whose pages or indexes are malformed is first rebuilt from the rows that can be read.
That takes as much disk again, and a live server's ingest and acks wait for it. The exit status is 5
if damage is left, since no source has that block any more: give another with --node or --server,
restore a backup, or accept a gap with --give-up.`,
		Example: cmdline.Examples("archive repair", "archive repair --server https://streams.example.com"), Args: cobra.NoArgs,
	}, func(cmd *cobra.Command, _ []string, a *archive.Archive) (*outcome, error) {
		config, err := serverConfig(cmd, false)
		if err != nil {
			return nil, err
		}
		done, err := maintain.Repair(cmd.Context(), a, config.Reader, giveUp)
		if err != nil {
			return nil, err
		}
		text := fmt.Sprintf("repaired %d places, gave up %d, and left %d damaged", done.Repaired, done.GivenUp, len(done.Left))
		if len(done.Tables) > 0 {
			text += fmt.Sprintf("\nrebuilt the tables %s; \"archive compact\" returns the old ones' space", strings.Join(done.Tables, ", "))
		}
		if len(done.Left) > 0 {
			err = fmt.Errorf("%w: %s", client.ErrVerification, done.Left[0])
		}
		return &outcome{done, text}, err
	})
	readercli.AddReaderFlags(cmd)
	cmd.Flags().BoolVar(&giveUp, "give-up", false, "record a damaged block or cell that no source has as missing, so that readers are told of a gap")
	return cmd
}

func compactCommand() *cobra.Command {
	return onArchive(&cobra.Command{
		Use:   "compact",
		Short: "Give the space of removed history back to the file system",
		Long: `Give the space of removed history back to the file system. Without it, that space is used for new history.

It writes what is left anew, so it needs up to twice that much free disk. A live server's ingest and
acks wait meanwhile, and on PostgreSQL its readers do too.`,
		Example: cmdline.Examples("archive compact"), Args: cobra.NoArgs,
	}, func(cmd *cobra.Command, _ []string, a *archive.Archive) (*outcome, error) {
		before, err := a.Bytes(cmd.Context())
		if err == nil {
			err = a.Compact(cmd.Context())
		}
		if err != nil {
			return nil, err
		}
		after, err := a.Bytes(cmd.Context())
		return &outcome{map[string]any{"bytes_before": before, "bytes": after}, fmt.Sprintf("compacted %d bytes to %d", before, after)}, err
	})
}

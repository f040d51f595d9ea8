package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func listenerState(info listener.Info) string {
	if info.Started {
		return "started"
	}
	return "stopped"
}

// listenerNotes says in a word each what "listener show" explains.
func listenerNotes(status listener.Status) string {
	var notes []string
	for note, applies := range map[string]bool{"failing": status.LastError != "", "cannot read": status.Problem != "", "holds retention": status.HoldsRetention} {
		if applies {
			notes = append(notes, note)
		}
	}
	slices.Sort(notes)
	return strings.Join(notes, ", ")
}

func (p *printer) listener(info listener.Info) error {
	if p.json {
		return p.object(info)
	}
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	row := func(name string, value any) { fmt.Fprintf(table, "%s\t%v\n", name, value) }
	text := func(name, value string) {
		if value != "" {
			row(name, printable([]byte(value)))
		}
	}
	row("name", info.Name)
	row("state", listenerState(info))
	for _, f := range info.Filters {
		encoder := json.NewEncoder(table)
		encoder.SetEscapeHTML(false) // for < and >
		fmt.Fprint(table, "filter\t")
		if err := encoder.Encode(f); err != nil {
			return err
		}
	}
	if info.FromHeight > 0 {
		row("from height", info.FromHeight)
	}
	if after := info.After; after.Stream != "" {
		row("after", fmt.Sprintf("%s:%d", after.Stream, after.Sequence))
	}
	if !info.Since.IsZero() {
		row("since", info.Since.Format(time.RFC3339Nano))
	}
	options, status := info.Options, info.Status
	row("batch size", options.BatchSize)
	row("ack timeout", options.AckTimeout)
	row("window", options.Window)
	row("partitions", options.Partitions)
	row("retry delay", fmt.Sprintf("%s to %s", options.RetryDelay, options.MaxRetryDelay))
	row("on gap", options.OnGap)
	if options.MaxDeliveries > 0 {
		row("max deliveries", options.MaxDeliveries)
	}
	text("webhook", options.Webhook.URL)
	text("webhook_secret", info.WebhookSecret)
	row("checkpoint", status.Checkpoint)
	row("lag", status.Lag)
	row("subscribers", status.Subscribers)
	row("redeliveries", status.Redeliveries)
	row("parked", status.Parked)
	row("held streams", status.HeldStreams)
	for _, gap := range status.Gaps {
		row("gap", gap)
	}
	if !status.OldestUnacked.IsZero() {
		row("oldest unacked", status.OldestUnacked.Format(time.RFC3339))
	}
	text("last error", status.LastError)
	text("problem", status.Problem)
	if status.HoldsRetention {
		row("retention", "held back by this listener")
	}
	return table.Flush()
}

func objects[T any](p *printer, all []T) error {
	for _, one := range all {
		if err := p.object(one); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) listeners(all []listener.Info) error {
	if p.json {
		return objects(p, all)
	}
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATE\tCHECKPOINT\tLAG\tSUBSCRIBERS\tREDELIVERIES\tPARKED\tGAPS\tNOTES")
	for _, info := range all {
		s := info.Status
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			info.Name, listenerState(info), s.Checkpoint, s.Lag, s.Subscribers, s.Redeliveries, s.Parked, len(s.Gaps), listenerNotes(s))
	}
	return table.Flush()
}

// batch writes a batch's gap notices and entries, and flushes them.
func (p *printer) batch(batch *listener.Batch) (err error) {
	for _, gap := range batch.Gaps {
		if p.json {
			err = p.object(map[string]listener.Gap{"gap": gap})
		} else {
			err = p.line(fmt.Appendf(nil, "[gap] the archive lacks %s", gap))
		}
		if err != nil {
			return err
		}
	}
	for _, entry := range batch.Entries {
		if err := p.entry(entry); err != nil {
			return err
		}
	}
	return p.Flush()
}

// warnOfPipe warns if the output is a pipe, whose reader may die with lines that already count as handled.
func warnOfPipe(cmd *cobra.Command, safeWay string) {
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
			cmd.PrintErrf("warning: the output is a pipe, so entries that its reader has not handled are lost if it crashes; %s\n", safeWay)
		}
	}
}

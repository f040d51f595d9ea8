package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func addOutputFlag(cmd *cobra.Command) {
	cmd.Flags().StringP(flags.FlagOutput, "o", "", "`format`: text or json (default: text on a terminal, otherwise JSON lines)")
}

// printer writes entries for people or as JSON lines. Nothing is written until Flush.
type printer struct {
	*bufio.Writer
	file    *os.File // nil unless the output is a regular file
	json    bool
	scratch []byte
}

func newPrinter(cmd *cobra.Command) (*printer, error) {
	p := &printer{Writer: bufio.NewWriter(cmd.OutOrStdout())}
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			p.file = file
		}
	}
	switch format, _ := cmd.Flags().GetString(flags.FlagOutput); format {
	case "":
		p.json = !cmdline.IsTerminal(cmd.OutOrStdout())
	case flags.OutputFormatJSON, flags.OutputFormatText:
		p.json = format == flags.OutputFormatJSON
	default:
		return nil, usagef("--output is %q; give text or json", format)
	}
	return p, nil
}

// sync makes what was flushed to a file as durable as the cursor or ack that follows it.
func (p *printer) sync() error {
	if p.file == nil {
		return nil
	}
	return p.file.Sync()
}

func (p *printer) entry(e client.Entry) error {
	if p.json {
		p.scratch = e.AppendJSON(p.scratch[:0])
		return p.line(p.scratch)
	}
	kind := ""
	if e.Terminal() {
		kind = "[" + e.Kind.String() + "] "
	}
	return p.line(fmt.Appendf(nil, "%s  #%d  height %d  %s  %s%s",
		e.Stream, e.Sequence, e.Height, e.Time.UTC().Format("2006-01-02 15:04:05Z"), kind, printable(e.Value)))
}

func (p *printer) object(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.line(text)
}

// line keeps each line within one write, so that a killed process leaves no half line.
func (p *printer) line(text []byte) error {
	if len(text) >= p.Available() {
		if err := p.Flush(); err != nil {
			return err
		}
	}
	_, err := p.Write(append(text, '\n'))
	return err
}

// printable returns a value as it is if a terminal would only show it, and otherwise
// quoted, so that a publisher cannot move the cursor or fake a line.
func printable(value []byte) string {
	text := string(value)
	plain := text != "" && utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.HasPrefix(text, `"`) && !strings.HasPrefix(text, "[f") &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	if plain {
		return text
	}
	return strconv.Quote(text)
}

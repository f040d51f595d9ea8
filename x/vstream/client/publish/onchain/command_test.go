package onchain_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func (f fixture) command(stdin io.Reader, args ...string) *clitest.Process {
	f.Helper()
	cli, start := clitest.CLI{Home: f.network.Home(), Stdin: stdin}, []string{"publish", "--from", localnet.Key, "--node", f.proxy.URL()}
	if !slices.Contains(args, "--many") {
		start = append(start, f.name)
	}
	return cli.Start(f, append(start, args...)...)
}

func (f fixture) succeeds(input string, args ...string) string {
	f.Helper()
	result := f.command(strings.NewReader(input), args...).Wait(f)
	require.Zero(f, result.Status, result.Stderr)
	return result.Stdout
}

func (f fixture) fails(status int, input string, args ...string) string {
	f.Helper()
	result := f.command(strings.NewReader(input), args...).Wait(f)
	require.Equal(f, status, result.Status, result.Stderr)
	require.Empty(f, result.Stdout)
	return result.Stderr
}

// testCommand runs "vstreamd publish" as a process.
func testCommand(t *testing.T, network *localnet.Network) {
	t.Helper()
	const clean = "a b\né𝄞\n c \n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}

	for name, input := range map[string]string{
		"BOM CRLF and no final newline": "\uFEFFa b\r\né𝄞\r\n c ",
		"CR and blank lines":            "\n\ra b\r \t\ré𝄞\r\r\n c \n\n\x1a",
		"UTF-16LE":                      utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":                      utf16(unicode.BigEndian, unicode.UseBOM),
	} {
		run(t, network, "file with "+name, func(f fixture) {
			path := filepath.Join(f.TempDir(), "values.txt")
			require.NoError(f, os.WriteFile(path, []byte(input), 0o600))
			require.JSONEq(f, fmt.Sprintf(`{"stream": %q, "sequence": 3, "values": 3}`, f.id), f.succeeds("", path, "--finish"))
			f.requireValues("a b", "é𝄞", " c ")
			require.Equal(f, types.EndStateFinished, f.endState())
		})
	}

	run(t, network, "bad input", func(f fixture) {
		require.Contains(f, f.fails(1, utf16(unicode.LittleEndian, unicode.IgnoreBOM)), "line 1 has a zero byte")
		require.Contains(f, f.fails(1, "caf\xe9\n"), "line 1 is not UTF-8")
		require.Contains(f, f.fails(1, "\n", "--finish"), "no line to end the stream with")
		require.Contains(f, f.fails(2, "a", "--gas-prices", "cheap"), "--gas-prices")
		f.requireValues()

		message := f.fails(1, "1\n\n2\n"+strings.Repeat("x", types.MaxValueBytes+1)+"\n4\n", "--finish")
		require.Contains(f, message, "line 4 is too large")
		require.Contains(f, message, "through line 3, which is sequence 2")
		require.Contains(f, message, "--first-sequence 1")
		require.Contains(f, f.fails(1, "1\nother\n", "--first-sequence", "1"), "another entry at sequence 2")
		f.succeeds("1\n\n2\n3\n4\n", "--finish", "--first-sequence", "1")
		f.succeeds("1\n\n2\n3\n4\n", "--finish", "--first-sequence", "1")
		f.requireValues("1", "2", "3", "4")
	})

	run(t, network, "binary and blank values then a fork", func(f fixture) {
		f.succeeds("00ff\n\n", "--hex", "--keep-blank")
		f.requireValues("\x00\xff", "")
		parent := f.id
		f.name, f.id = f.name+"/child", f.id+"/child"
		require.Contains(f, f.succeeds("own\nmore\nboom\n", "--fork", parent, "--parent-sequence", "1", "--fail"), `"sequence":4`)
		f.requireValues("own", "more", "boom")
		require.Equal(f, types.EndStateFailed, f.endState())
	})

	run(t, network, "a quiet pipe", func(f fixture) {
		stdin, pipe, err := os.Pipe()
		require.NoError(f, err)
		defer stdin.Close()
		defer pipe.Close()
		process := f.command(stdin)
		for i, text := range []string{"a\n", "b\r", "\nc\n"} {
			_, err := pipe.WriteString(text)
			require.NoError(f, err)
			f.waitFor(func() bool { return len(f.values(f.id)) == i+1 })
		}
		process.Signal(f, syscall.SIGINT)
		require.Contains(f, process.Wait(f).Stderr, "interrupted")
		f.requireValues("a", "b", "c")
	})

	run(t, network, "killed and run again", func(f fixture) {
		values := numbered(2*types.MaxCellValues+100, 1)
		input := strings.Join(values, "\n")
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast, Skip: 1})
		process := f.command(strings.NewReader(input), "--first-sequence", "1")
		f.waitFired(faultproxy.Stall)
		process.Signal(f, syscall.SIGKILL)
		process.Wait(f)
		f.proxy.Clear()
		f.succeeds(input, "--first-sequence", "1")
		f.requireValues(values...)
	})
}

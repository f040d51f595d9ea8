package needs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// recorder notes how a test would have ended: by its first skip or failure.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Skipf(format string, args ...any) {
	r.outcome = cmp.Or(r.outcome, "skip: "+fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.outcome = cmp.Or(r.outcome, "fail: "+fmt.Sprintf(format, args...))
}

func TestProgram(t *testing.T) {
	folder := t.TempDir()
	program := filepath.Join(folder, "tool-15")
	require.NoError(t, os.WriteFile(program, nil, 0o700))
	t.Setenv("PATH", folder)
	t.Setenv(noSkip, "1")
	require.Equal(t, program, Program(t, "absent", "tool-15"))
	require.Equal(t, program, Program(t, filepath.Join(folder, "tool-*")))

	test := &recorder{TB: t}
	Program(test, "absent")
	require.Contains(t, test.outcome, "fail: this test needs the program absent")
	t.Setenv(noSkip, "")
	test = &recorder{TB: t}
	Program(test, "absent", "gone")
	require.Equal(t, "skip: this test needs the program absent or gone", test.outcome)
}

func TestVectors(t *testing.T) {
	folder := t.TempDir()
	t.Setenv(noSkip, "1")
	t.Setenv("VSTREAM_TEST_VECTORS", folder)
	require.Equal(t, folder, Vectors(t))

	require.NoError(t, os.Remove(folder))
	test := &recorder{TB: t}
	Vectors(test)
	require.Contains(t, test.outcome, "skip: this test needs the test vectors in "+folder)

	t.Setenv("VSTREAM_TEST_VECTORS", "testutil")
	test = &recorder{TB: t}
	require.Equal(t, filepath.Join(ModuleRoot(t), "testutil"), Vectors(test))
	require.Empty(t, test.outcome)
}

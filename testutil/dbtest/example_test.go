package dbtest_test

import (
	"testing"

	"github.com/vstream-zone/vstream/testutil/dbtest"
)

func ExampleEach() {
	test := func(t *testing.T) {
		dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
			t.Log("serve --db", newDB(t))
		})
	}
	_ = test // only "go test" can call it
}

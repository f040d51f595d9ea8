package clitest_test

import (
	"testing"

	"github.com/vstream-zone/vstream/testutil/clitest"
)

func ExampleStartDev() {
	test := func(t *testing.T) {
		dev := clitest.StartDev(t, "--no-ticker")
		dev.Commit(t, "vstream", "update-state", "greetings", "hello")
		t.Log(dev.Output(t, "latest", dev.Address+"/greetings"))
	}
	_ = test // only "go test" can call it
}

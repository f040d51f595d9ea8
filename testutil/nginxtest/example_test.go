package nginxtest_test

import (
	"testing"

	"github.com/vstream-zone/vstream/testutil/nginxtest"
)

func Example() {
	_ = func(t *testing.T) {
		url := nginxtest.Start(t,
			`limit_req_zone $binary_remote_addr zone=all:1m rate=5r/s;`,
			`location / { limit_req zone=all; proxy_pass http://127.0.0.1:26657; }`)
		t.Log("read the node through", url)
	}
}

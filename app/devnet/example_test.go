package devnet_test

import (
	"fmt"
	"os"
	"time"

	"github.com/vstream-zone/vstream/app/devnet"
)

func Example() {
	home, err := os.MkdirTemp("", "devnet")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)

	network, err := devnet.Open(devnet.Config{Home: home, PortBase: 30000, BlockTime: time.Second, Validators: 2})
	if err != nil {
		panic(err)
	}
	defer network.Close()

	// After network.Start, the nodes serve at these addresses.
	fmt.Println(network.ChainID(), network.Nodes[0].RPC, network.Nodes[1].RPC)
	// Output: vstream-dev http://127.0.0.1:30000 http://127.0.0.1:30006
}

package module_test

import (
	"fmt"

	appv1alpha1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	"cosmossdk.io/depinject/appconfig"

	vstreammodule "github.com/vstream-zone/vstream/x/vstream/types/module"
)

// This is the module's item in an app's configuration.
func Example() {
	item := &appv1alpha1.ModuleConfig{Name: "vstream", Config: appconfig.WrapAny(&vstreammodule.Module{})}
	fmt.Println(item.Config.TypeUrl)
	// Output: /vstream.module.v1.Module
}

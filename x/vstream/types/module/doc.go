// Package module holds the configuration of x/vstream for an app that is wired by depinject:
//
//	&appv1alpha1.ModuleConfig{Name: "vstream", Config: appconfig.WrapAny(&module.Module{})}
package module

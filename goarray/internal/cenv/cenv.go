package cenv

import (
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

type functions struct {
	getenv   func(name string) *byte
	setenv   func(name, value string, overwrite int32) int32
	unsetenv func(name string) int32
}

var libc = sync.OnceValue(func() (f functions) {
	purego.RegisterLibFunc(&f.getenv, purego.RTLD_DEFAULT, "getenv")
	purego.RegisterLibFunc(&f.setenv, purego.RTLD_DEFAULT, "setenv")
	purego.RegisterLibFunc(&f.unsetenv, purego.RTLD_DEFAULT, "unsetenv")
	return f
})

// Get returns a variable's value, or "" if it is not set.
func Get(name string) string { return unix.BytePtrToString(libc().getenv(name)) }

// Lookup is Get, and also tells an empty variable from one that is not set.
func Lookup(name string) (value string, set bool) {
	found := libc().getenv(name)
	return unix.BytePtrToString(found), found != nil
}

// Override sets a variable, or removes it if value is "", until restore is called.
func Override(name, value string) (restore func()) {
	old := Get(name)
	if old == value {
		return func() {}
	}
	set(name, value)
	return func() { set(name, old) }
}

func set(name, value string) {
	if value == "" {
		libc().unsetenv(name)
	} else {
		libc().setenv(name, value, 1)
	}
}

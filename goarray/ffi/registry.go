package ffi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"goarray/goarray/internal/alias"
	"goarray/pjrt"
)

// implementation is what a target does: it calls Go, or else C.
type implementation struct {
	handler   Handler
	reentrant bool
	pointer   uintptr
}

// Target is one name on one platform, as plugins know it.
type Target struct {
	name, platform string
	entry          pjrt.Handler
	current        atomic.Pointer[implementation]
	plugins        []*pjrt.Plugin // those that have it; guarded by registry
}

// Reentrant reports whether the target's handler came from [RegisterReentrant].
func (t *Target) Reentrant() bool { return t.current.Load().reentrant }

// key is a name on a platform, or on all if that is "".
type key struct{ name, platform string }

var registry = struct {
	sync.Mutex
	registered map[key]*implementation
	targets    map[key]*Target
	providers  []Provider
}{registered: map[key]*implementation{}, targets: map[key]*Target{}}

// Register makes handler the target of that name, on every platform. It runs as a
// part of the program, so it must not wait for other programs or their results.
func Register(name string, handler Handler) error {
	return register(key{name, ""}, &implementation{handler: handler})
}

// RegisterReentrant is [Register] for a handler that may block, use arrays and run
// programs. A program that has one is run as one with host callbacks is: the call
// returns when it has ended, and with the handler's own error if it failed.
func RegisterReentrant(name string, handler Handler) error {
	return register(key{name, ""}, &implementation{handler: handler, reentrant: true})
}

// RegisterPointer makes the XLA_FFI_Handler at an address the target of that name on
// one platform, such as "cpu" or "cuda". Its library must stay loaded. Only its
// execute stage is called.
func RegisterPointer(name, platform string, address uintptr) error {
	if platform == "" {
		return Errorf(pjrt.InvalidArgument, "register: the platform of %q is empty; want one such as \"cpu\" or \"cuda\"", name)
	}
	return register(key{name, strings.ToLower(platform)}, &implementation{pointer: address})
}

func register(k key, with *implementation) error {
	switch {
	case k.name == "" || k.name[0] == '$':
		return Errorf(pjrt.InvalidArgument, "register: the target is %q; want a name that does not start with $", k.name)
	case compilerHandles(k.name):
		return Errorf(pjrt.InvalidArgument, "register: the compiler itself handles the target %q; want another name", k.name)
	case with.handler == nil && with.pointer == 0:
		return Errorf(pjrt.InvalidArgument, "register: the handler of %q is nil; want a function", k.name)
	}
	registry.Lock()
	defer registry.Unlock()
	replaces := func(old key) bool {
		return (old.name == k.name || old.name == alias.For(k.name)) && (k.platform == "" || old.platform == k.platform)
	}
	maps.DeleteFunc(registry.registered, func(old key, _ *implementation) bool { return replaces(old) })
	registry.registered[k] = with
	for old, t := range registry.targets {
		if replaces(old) {
			t.current.Store(with)
		}
	}
	return nil
}

// Request asks a [Provider] for a target.
type Request struct {
	Target string
	// Platform is the client's, such as "cpu" or "cuda".
	Platform string
	// SearchPath lists the site-packages folders in which the client looks for plugins.
	SearchPath []string
}

// Provider supplies handlers on demand. It returns nil and no error for a target that
// is not its own. Its error fails the compilation, and should say what to install.
// It may be called on several goroutines at once.
type Provider func(Request) (Handler, error)

// Provide adds a provider. It is asked about each target that has no handler, just
// before a program is compiled or loaded. The handler that it returns is kept for
// that platform, under the rules of [Register].
func Provide(provider Provider) {
	registry.Lock()
	defer registry.Unlock()
	registry.providers = append(registry.providers, provider)
}

// Install gives a plugin the handlers of a program's targets.
// On the CPU it fails, with all their names, if some have no handler; other
// plugins have handlers of their own. The runtime calls it for each program, so only
// one that compiles through package pjrt needs to.
func Install(plugin *pjrt.Plugin, platform string, searchPath func() []string, names []string) error {
	var missing, reasons []string
	var causes []error
	for _, name := range names {
		if compilerHandles(name) {
			continue
		}
		k := key{name, platform}
		err := provide(k, searchPath)
		if errors.Is(err, pjrt.ResourceExhausted) {
			return err
		}
		if err != nil && !slices.Contains(reasons, err.Error()) {
			causes, reasons = append(causes, err), append(reasons, err.Error())
		}
		t, failure := install(plugin, k)
		switch {
		case failure != nil:
			return fmt.Errorf("the custom call %q: %w", name, failure)
		case t == nil && (platform == "cpu" || err != nil):
			missing = append(missing, fmt.Sprintf("%q", ownName(name)))
		}
	}
	if missing != nil {
		message := "the program has custom calls with no handler for " + platform + ": " + strings.Join(missing, ", ")
		if len(reasons) == 0 {
			reasons = []string{"register each with goarray's ffi package first"}
		}
		return &missingError{Errorf(pjrt.NotFound, "%s; %s", message, strings.Join(reasons, "; ")), causes}
	}
	return nil
}

// Installed returns a target that [Install] has given to a plugin of the platform, or nil.
func Installed(name, platform string) *Target {
	registry.Lock()
	defer registry.Unlock()
	return registry.targets[key{name, platform}]
}

// missingError has the code NotFound, and wraps the errors of providers too.
type missingError struct {
	error
	causes []error
}

func (e *missingError) Unwrap() error { return errors.Join(e.error, errors.Join(e.causes...)) }

func lookupLocked(k key) *implementation {
	all, target := registry.registered, ownName(k.name)
	return cmp.Or(all[key{target, k.platform}], all[key{target, ""}], all[k])
}

// ownName returns the name by which the program's author knows a target.
func ownName(name string) string {
	target, _ := alias.Target(name)
	return target
}

// provide asks the providers for a target that has no handler.
func provide(k key, searchPath func() []string) error {
	registry.Lock()
	providers, have := registry.providers, lookupLocked(k) != nil
	registry.Unlock()
	if have {
		return nil
	}
	for _, provider := range providers {
		handler, err := provider(Request{k.name, k.platform, searchPath()})
		if err != nil {
			return err
		}
		if handler != nil {
			registry.Lock()
			defer registry.Unlock()
			if lookupLocked(k) == nil {
				registry.registered[k] = &implementation{handler: handler}
			}
			return nil
		}
	}
	return nil
}

// install returns nil for a target that has no handler.
func install(plugin *pjrt.Plugin, k key) (_ *Target, err error) {
	registry.Lock()
	defer registry.Unlock()
	t := registry.targets[k]
	if t == nil {
		found := lookupLocked(k)
		if found == nil {
			return nil, nil
		}
		t = &Target{name: ownName(k.name), platform: k.platform}
		t.current.Store(found)
		if t.entry, err = pjrt.NewHandler(t.call); err != nil {
			return nil, err
		}
		registry.targets[k] = t
	}
	if !slices.Contains(t.plugins, plugin) {
		platform := strings.ToUpper(k.platform)
		if k.platform == "cpu" {
			platform = "Host"
		}
		if err := plugin.RegisterHandler(k.name, platform, t.entry); err != nil {
			return nil, err
		}
		t.plugins = append(t.plugins, plugin)
	}
	return t, nil
}

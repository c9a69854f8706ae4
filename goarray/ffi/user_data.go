package ffi

import (
	"context"
	"hash/fnv"
	"maps"
	"sync"

	"goarray/pjrt"
)

// Pointer is user data for C handlers: an address outside Go's heap.
type Pointer uintptr

type userDataKey struct{}

// WithUserData returns a context under which a run passes value to its handlers.
// Go handlers get it from [Call.UserData]. If it is a [Pointer], C handlers find it
// in XLA's execution context, under [TypeID] of the name.
//
// Such a run returns only when the program has ended.
func WithUserData(parent context.Context, name string, value any) context.Context {
	all := map[string]any{}
	maps.Copy(all, userData(parent))
	all[name] = value
	return context.WithValue(parent, userDataKey{}, all)
}

func userData(ctx context.Context) map[string]any {
	all, _ := ctx.Value(userDataKey{}).(map[string]any)
	return all
}

// HasUserData reports whether ctx derives from [WithUserData].
func HasUserData(ctx context.Context) bool { return userData(ctx) != nil }

// UserData returns what the run was given under a name, or nil.
func (c *Call) UserData(name string) any { return userData(c.Context())[name] }

// TypeID returns the XLA_FFI_TypeId of the user data of a name. It depends only on
// the name.
func TypeID(name string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return int64(hash.Sum64()>>2 | 1<<62)
}

// Supervisor stands between one run and its handlers. The runtime implements it.
type Supervisor interface {
	// Context returns the run's context.
	Context() context.Context
	// DeviceID returns the id of the device that the plugin knows by an ordinal.
	DeviceID(ordinal int) int
	// Supervise calls handler, which does not panic, or declines to. It returns what
	// the plugin is to be told.
	Supervise(call *Call, handler Handler) error
}

// Supervisor returns that of the call's run, or nil.
func (c *Call) Supervisor() Supervisor { return c.supervisor }

type pluginName struct {
	plugin *pjrt.Plugin
	name   string
}

// knownTypes maps a pluginName to a function that registers the type once.
var knownTypes sync.Map

// NewExecuteContext makes the context for a launch under s, with the user data of
// s.Context. Only a program that launches through package pjrt needs it.
func NewExecuteContext(plugin *pjrt.Plugin, s Supervisor) (pjrt.ExecuteContext, error) {
	made, err := plugin.NewExecuteContext(s)
	if err != nil {
		return made, err
	}
	for name, value := range userData(s.Context()) {
		address, ok := value.(Pointer)
		if !ok {
			continue
		}
		register, _ := knownTypes.LoadOrStore(pluginName{plugin, name}, sync.OnceValue(func() error {
			return plugin.RegisterType("goarray.user."+name, TypeID(name))
		}))
		if err = register.(func() error)(); err == nil {
			err = made.AddUserData(TypeID(name), uintptr(address))
		}
		if err != nil {
			made.Destroy()
			return pjrt.ExecuteContext{}, err
		}
	}
	return made, nil
}

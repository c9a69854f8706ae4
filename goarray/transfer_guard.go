package goarray

import (
	"context"
	"fmt"
	"log"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// GuardLevel says what a transfer guard does about transfers in one direction.
// A transfer is explicit if it is what the call is for, as in [Put] or
// [Array.View], and implicit if a program's argument has to be copied or moved.
type GuardLevel uint8

// The levels. The explicit ones act on implicit transfers too.
const (
	GuardAllow GuardLevel = iota
	GuardLog
	GuardDisallow
	GuardLogExplicit
	GuardDisallowExplicit
)

// TransferGuard logs or refuses transfers. It treats a CPU as any other device,
// even where that shares memory, so a test on the CPU finds what a GPU would copy.
// A refusal has the code [pjrt.InvalidArgument].
type TransferGuard struct {
	HostToDevice, DeviceToHost, DeviceToDevice GuardLevel
	// Log gets a line for each logged transfer. The default is the standard logger.
	Log func(line string)
}

type (
	guardKey    struct{}
	implicitKey struct{}
)

// WithTransferGuard returns a context under which each transfer obeys the guard
// that current returns. That is called on the goroutine that asks for the transfer.
func WithTransferGuard(parent context.Context, current func() TransferGuard) context.Context {
	return context.WithValue(parent, guardKey{}, current)
}

// WithImplicitTransfers returns a context under which a guard takes every transfer
// as implicit. It is for a layer that converts values on its user's behalf.
func WithImplicitTransfers(parent context.Context) context.Context {
	return context.WithValue(parent, implicitKey{}, true)
}

var directionNames = [...]string{"host-to-device", "device-to-host", "device-to-device"}

// guardTransfer applies ctx's guard to one value, which s describes on its device.
func guardTransfer(ctx context.Context, way direction, explicit bool, s spec) error {
	current, _ := ctx.Value(guardKey{}).(func() TransferGuard)
	if current == nil {
		return nil
	}
	g := current()
	level := [...]GuardLevel{g.HostToDevice, g.DeviceToHost, g.DeviceToDevice}[way]
	if level == GuardAllow {
		return nil
	}
	kind, preposition := "an implicit", "to"
	if explicit && ctx.Value(implicitKey{}) == nil {
		if kind = "an explicit"; level < GuardLogExplicit {
			return nil
		}
	}
	if way == deviceToHost {
		preposition = "from"
	}
	what := fmt.Sprintf("%s %s transfer of %s %s %s", kind, directionNames[way], s.typeString(), preposition, s.sharding)
	if level != GuardLog && level != GuardLogExplicit {
		return fault.Status(pjrt.InvalidArgument, "the transfer guard disallows %s", what)
	}
	if g.Log == nil {
		log.Print("goarray: " + what)
	} else {
		g.Log(what)
	}
	return nil
}

package bridge

// #include "bridge.h"
import "C"

import (
	"context"
	"fmt"
	"time"
)

// Interruptible runs work that heeds its context but does not poll. The context
// ends when a signal handler raises, and the call returns once work has.
func Interruptible(work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("goarray: internal error: %v", cause)
			}
		}()
		done <- work(ctx)
	}()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-tick.C:
			if C.ga_poll() != 0 {
				cancel()
				<-done
				return errRaised
			}
		}
	}
}

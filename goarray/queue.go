package goarray

// A call holds a place on each of its devices from just before the plugin gets it
// until it has run. One that cannot have its places at once waits for them in the
// background, so a caller never holds a place while it waits for anything.

import "context"

// placesNeeded is all of a device's places for a program that needs it idle.
func (e *Executable) placesNeeded() int64 {
	if e.needsIdleDevices {
		return maxLaunches
	}
	return 1
}

// inputsAllowLaunch reports whether awaitAdmission would not wait for the inputs.
func (c *call) inputsAllowLaunch() bool {
	if c.needsIdleDevices {
		return c.inputs.isReady() && c.inputs.wait(context.Background()) == nil
	}
	return c.inputs.isLaunched()
}

// failedInput returns what awaitAdmission is already sure to fail with, if anything.
func (c *call) failedInput() error {
	for i, s := range c.inputs {
		known := s.launched
		if c.needsIdleDevices && s.hasBuffer() {
			known = s.ready
		}
		if err := failedFor(known); err != nil {
			return argumentError(i/len(c.devices), err)
		}
	}
	return nil
}

// tryAdmission takes all that a launch needs, if that takes no waiting.
func (c *call) tryAdmission() bool {
	if !c.inputsAllowLaunch() {
		return false
	}
	for i, d := range c.queueOrder {
		if !d.places.TryAcquire(c.placesNeeded()) {
			c.releasePlaces(c.queueOrder[:i], c.placesNeeded())
			return false
		}
	}
	if len(c.devices) > 1 && !c.client.ordering.TryAcquire(1) {
		c.releasePlaces(c.queueOrder, c.placesNeeded())
		return false
	}
	c.admitted = true
	return true
}

// awaitAdmission fails only if an input has. Places are held only by work that
// the plugin has and can finish, and are taken in one order, so it cannot deadlock.
func (c *call) awaitAdmission() error {
	ctx := context.Background()
	err := c.inputs.waitLaunched(ctx)
	if err == nil && c.needsIdleDevices {
		err = c.inputs.wait(ctx)
	}
	if err != nil {
		return err
	}
	for _, d := range c.queueOrder {
		_ = d.places.Acquire(ctx, c.placesNeeded()) // fails only with its context
	}
	if len(c.devices) > 1 {
		_ = c.client.ordering.Acquire(ctx, 1)
	}
	c.admitted = true
	return nil
}

// leaveAdmission gives back all but one place on each device that is still running.
func (c *call) leaveAdmission() {
	if !c.admitted {
		return
	}
	if len(c.devices) > 1 {
		c.client.ordering.Release(1)
	}
	ended := len(c.devices) - c.running
	c.releasePlaces(c.devices[:ended], c.placesNeeded())
	c.releasePlaces(c.devices[ended:], c.placesNeeded()-1)
	c.admitted = false
}

func (c *call) releasePlaces(devices []*Device, places int64) {
	for _, d := range devices {
		d.places.Release(places)
	}
}

package goarray

// A program may overwrite a donated argument. The call takes the array at once, so that nothing
// else can use it, and gives it back if the call fails before the plugin has taken its memory.

import "slices"

// donation is an array whose shards a launch has taken, and can still give back.
type donation struct {
	array  *Array
	shards shardList
}

func (a *Array) beginDonation(at *Traceback) (donation, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state != stateLive {
		return donation{}, a.goneLocked("donate")
	}
	d := donation{a, a.shards}
	a.state, a.shards, a.donor = stateDonating, nil, at
	return d, nil
}

func (d donation) commit() {
	d.array.end(stateDonated)
	d.shards.release()
}

// undo makes the array usable again, unless the plugin took its memory before it
// failed, or the array was deleted meanwhile.
func (d donation) undo() {
	a, intact := d.array, d.shards.intact()
	a.mu.Lock()
	restored := intact && a.state == stateDonating
	if restored {
		a.state, a.shards = stateLive, d.shards
	}
	a.mu.Unlock()
	if !restored {
		d.commit()
	}
}

// intact reports whether the plugin has taken the memory of none of the shards.
func (l shardList) intact() bool {
	return !slices.ContainsFunc(l, func(s *storage) bool {
		if !s.hasBuffer() {
			return false
		}
		deleted, _ := s.buffer.IsDeleted()
		return deleted
	})
}

// beginDonations takes the donated arrays. Memory that the results are likely to
// take over stops counting, so that it does not count twice.
func (c *call) beginDonations(args []Value) error {
	for _, i := range c.donors {
		var d donation
		var err error
		if c.update != nil {
			d, err = c.update.begin()
		} else if a, ok := args[i].(*Array); ok {
			d, err = a.beginDonation(c.caller)
		}
		if err != nil {
			return argumentError(i, err)
		}
		c.donations = append(c.donations, d)
		if shards := c.of(c.inputs, i); !shards.isLaunched() || soleUser(shards, d.shards) {
			for _, s := range shards {
				c.unlist(s)
			}
		}
	}
	return nil
}

// unlist stops counting a shard until the call finishes.
func (c *call) unlist(s *storage) {
	if s.launched.IsDone() && s.backing != nil {
		s = s.backing
	}
	if s.unlist() {
		c.unlisted = append(c.unlisted, s)
	}
}

// soleUser reports whether the only references to the shards are the call's and those of the
// array that it was donated. That stays true, since nobody can acquire them from that array now.
func soleUser(shards, donated shardList) bool {
	for i, s := range shards {
		users := int32(1)
		if i < len(donated) && donated[i] == s {
			users++
		}
		if !s.onlyUsers(users) {
			return false
		}
	}
	return true
}

// sharedDonors appends the donated parameters whose memory something else can reach.
func (c *call) sharedDonors(list []int64) []int64 {
	for k, i := range c.donors {
		if !soleUser(c.of(c.inputs, i), c.donations[k].shards) {
			list = append(list, int64(i))
		}
	}
	return list
}

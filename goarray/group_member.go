package goarray

import "goarray/goarray/group"

// Group returns the client's [ClientOptions.Group], or nil.
func (c *Client) Group() group.Member {
	if c.team == nil {
		return nil
	}
	return c.team.member
}

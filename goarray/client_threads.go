package goarray

import (
	"strconv"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cores"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/quirks"
)

// Threads returns how many threads of the host share one call or one copy.
func (c *Client) Threads() int { return c.threads }

// threadCount joins the option with the environment and the cores that the process may use.
func (o ClientOptions) threadCount() (int, error) {
	count := o.Threads
	if count < 0 {
		return 0, fault.Invalid("client: the thread count is %d; want a positive number, or 0 for the default", count)
	}
	if text := cenv.Get("GOARRAY_THREADS"); count == 0 && text != "" {
		var err error
		if count, err = strconv.Atoi(text); err != nil || count < 1 {
			return 0, fault.Invalid("client: GOARRAY_THREADS is %q; want a positive number", text)
		}
	}
	if count == 0 {
		count = quirks.UserThreads()
	}
	if count == 0 {
		return cores.Available(), nil
	}
	return min(count, cores.Available()), nil
}

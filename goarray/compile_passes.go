package goarray

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"goarray/goarray/internal/passes"
	"goarray/goarray/internal/program"
)

// disableRepairs is the one override that is goarray's own.
const disableRepairs = "goarray_disable_repairs"

// prepare takes a program through the passes, and gives the request its code and its overrides.
func (c *Client) prepare(r *request, p *program.Program, overrides map[string]any) error {
	profile := passes.Profile{
		StableHLO: c.stableHLO, Platform: c.platform, Partitions: r.signature.Partitions,
		Aliases: c.aliases(p.CustomCalls), Overrides: maps.Clone(overrides),
	}
	if value, given := overrides[disableRepairs]; given {
		profile.Disabled = strings.FieldsFunc(fmt.Sprint(value), func(r rune) bool { return r == ',' || r == ' ' })
		delete(profile.Overrides, disableRepairs)
	}
	for _, name := range profile.Disabled {
		if !slices.Contains(passes.Repairs(), name) {
			return refuse(ErrInvalid, "%s has %q; want some of %s", disableRepairs, name, strings.Join(passes.Repairs(), ","))
		}
	}
	done, err := p.Prepare(profile)
	if err != nil {
		return programError(err)
	}
	r.code, r.signature.CustomCalls = done.Code, done.CustomCalls
	r.options.Overrides = withoutPasses(profile.Overrides, done.SkippedPasses...)
	return nil
}

// withoutPasses adds to those of the plugin's passes that the overrides leave out.
func withoutPasses(overrides map[string]any, names ...string) map[string]any {
	const key = "xla_disable_hlo_passes"
	given, isText := overrides[key].(string)
	if len(names) == 0 || !isText && overrides[key] != nil { // which the plugin refuses
		return overrides
	}
	all := map[string]any{}
	maps.Copy(all, overrides)
	all[key] = strings.TrimPrefix(given+","+strings.Join(names, ","), ",")
	return all
}

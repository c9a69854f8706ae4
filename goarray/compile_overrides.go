package goarray

// The compiler options that all of a client's programs get.

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
)

const optionsVariable = "GOARRAY_COMPILER_OPTIONS"

var (
	// flagWord is a run of characters in which only quotes may hold a space.
	flagWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	flagForm = regexp.MustCompile(`^(?:--)?(\w+)(?:(=)(?:"([^"]*)"|'([^']*)'|([^"']*)))?$`)
)

// environmentOverrides reads the variable, which is written as XLA_FLAGS is. A value other
// than a bool stays text, which the plugin reads according to its flag's type.
func environmentOverrides() (map[string]any, error) {
	all := map[string]any{}
	for _, word := range flagWord.FindAllString(cenv.Get(optionsVariable), -1) {
		parts := flagForm.FindStringSubmatch(word)
		if parts == nil {
			return nil, fault.Invalid("client: %s has %q; want flags such as --xla_gpu_autotune_level=0, with spaces between them", optionsVariable, word)
		}
		switch name, value := parts[1], parts[3]+parts[4]+parts[5]; {
		case parts[2] == "" || strings.EqualFold(value, "true"):
			all[name] = true
		case strings.EqualFold(value, "false"):
			all[name] = false
		default:
			all[name] = value
		}
	}
	return all, nil
}

func checkOverrides(overrides map[string]any) error {
	if _, err := (hlo.Options{Overrides: overrides}).EncodeFlags(); err != nil {
		return fault.Mistyped("client: %w", err)
	}
	return nil
}

// ignoredFlags returns the warning about XLA_FLAGS, if it is due.
func ignoredFlags() string {
	started.Lock() // a start hides the variable
	defer started.Unlock()
	flags := strings.TrimSpace(cenv.Get("XLA_FLAGS"))
	if _, answered := cenv.Lookup(optionsVariable); flags == "" || answered {
		return ""
	}
	return fmt.Sprintf("XLA_FLAGS (%s) is ignored, since a plugin dies of a flag that it does not know. "+
		"Put the compiler's flags in %s, and the number of CPU devices in GOARRAY_CPU_DEVICES. "+
		"Setting %[2]s, even to nothing, ends this warning", flags, optionsVariable)
}

// defaultOverrides joins the runtime's, the environment's and the client's, of which the
// later win. One environment serves every client of a process, and a plugin need not know
// the flags of another platform, so it is spared those.
func (s startup) defaultOverrides(c *Client) map[string]any {
	all, foreign := maps.Clone(s.environment), "xla_cpu_"
	if c.platform == "cpu" {
		foreign = "xla_gpu_"
	}
	maps.DeleteFunc(all, func(name string, _ any) bool { return strings.HasPrefix(name, foreign) })
	const data = "xla_gpu_cuda_data_dir"
	if c.platform == "cuda" && all[data] == nil {
		if folder := s.cudaDataFolder(c.plugin.Path()); folder != "" {
			all[data] = folder
		}
	}
	maps.Copy(all, s.Overrides)
	return all
}

// withDefaults returns the client's overrides, with those of one compilation on top.
func (c *Client) withDefaults(own map[string]any) map[string]any {
	all := maps.Clone(c.overrides)
	maps.Copy(all, own)
	return all
}

// explainCompileError adds what to do about a failure, or where a flag that the compiler
// has refused came from if the failed call did not mention it.
func (c *Client) explainCompileError(err error) error {
	if advice := c.quirks.Advice(err.Error()); advice != "" {
		return fmt.Errorf("%s: %w", advice, err)
	}
	for name := range c.overrides {
		if strings.Contains(err.Error(), name) {
			return fmt.Errorf("%w (%s is a default of the client, from %s or its compiler options)", err, name, optionsVariable)
		}
	}
	return err
}

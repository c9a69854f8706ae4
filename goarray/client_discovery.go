package goarray

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// FindPlugins lists the plugins that a client can start, without loading them:
// those named in PJRT_NAMES_AND_LIBRARY_PATHS, then those that pip installed in
// the given site-packages folders. With no folders it looks in the virtual
// environment that VIRTUAL_ENV names, or else asks the python3 on PATH.
func FindPlugins(folders ...string) ([]pjrt.Location, error) {
	named, err := pjrt.ParseLocations(cenv.Get("PJRT_NAMES_AND_LIBRARY_PATHS"))
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	if len(folders) == 0 {
		folders = pythonFolders()
	}
	installed := pjrt.FindInstalled(folders)
	slices.SortStableFunc(installed, newestFirst)
	return append(named, installed...), nil
}

func pythonFolders() []string {
	if root := cenv.Get("VIRTUAL_ENV"); root != "" {
		folders, _ := filepath.Glob(filepath.Join(root, "lib", "python3*", "site-packages"))
		return folders
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	const script = "import sys; print(*filter(None, sys.path), sep='\\n')"
	lines, _ := exec.CommandContext(ctx, "python3", "-c", script).Output()
	return strings.FieldsFunc(string(lines), func(r rune) bool { return r == '\n' })
}

// candidates returns the plugins to try, in order, for a client's options.
func candidates(o ClientOptions) ([]pjrt.Location, error) {
	want := cmp.Or(o.Platform, cenv.Get("GOARRAY_PLATFORM"))
	if strings.ContainsRune(want, filepath.Separator) || strings.HasSuffix(want, ".so") {
		return []pjrt.Location{{Name: filepath.Base(want), Path: want}}, nil
	}
	if want == "" && (o.DeviceCount != 0 || cenv.Get("GOARRAY_CPU_DEVICES") != "" || o.Options["cpu_device_count"] != nil) {
		want = "cpu"
	}
	all, err := FindPlugins(o.SearchPath...)
	if err != nil {
		return nil, err
	}
	matching := func(name string) []pjrt.Location {
		return slices.DeleteFunc(slices.Clone(all), func(l pjrt.Location) bool {
			return !strings.EqualFold(l.Name, name) && !(strings.EqualFold(name, "gpu") && quirks.IsGPU(l.Name))
		})
	}
	// Only the first plugin of a name counts: a broken one that the user named must not give
	// way to another without a word. The CUDA wheels are the exception, as each suits other drivers.
	found := matching(cmp.Or(want, "cpu"))
	if len(found) > 0 && cudaBuildAt(found[0].Path).major == 0 {
		found = found[:1]
	}
	if want == "" {
		found = append(matching("gpu"), found...)
	}
	if len(found) == 0 {
		names := lists.Map(all, func(l pjrt.Location) string { return l.Name })
		return nil, fault.Status(pjrt.NotFound, "no PJRT plugin for the platform %q is installed (found %q); "+
			"pip install xla-cpu-pjrt for the CPU or goarray's cuda extra for a GPU, "+
			"or name a library in PJRT_NAMES_AND_LIBRARY_PATHS", cmp.Or(want, "cpu"), names)
	}
	return found, nil
}

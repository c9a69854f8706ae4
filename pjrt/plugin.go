package pjrt

import (
	"path/filepath"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// oldestMinor is the first API version whose function table has today's order.
const oldestMinor = 57

// Plugin is a loaded PJRT library. It is never unloaded.
type Plugin struct {
	path       string
	version    apiVersion
	table      []uintptr
	extensions *extensionBase
}

type apiVersion struct {
	header
	majorVersion int32
	minorVersion int32
}

// api is the start of PJRT_Api; the function table follows it.
type api struct {
	header
	pjrtAPIVersion apiVersion
}

type pluginInitializeArgs struct{ header }

type pluginAttributesArgs struct {
	header
	attributes    *namedValue
	numAttributes uintptr
}

var (
	_                = mirror[apiVersion]("Api_Version")
	pluginInitialize = define[pluginInitializeArgs]("Plugin_Initialize")
	pluginAttributes = define[pluginAttributesArgs]("Plugin_Attributes")
)

var loaded = struct {
	sync.Mutex
	byLibrary map[uintptr]*Plugin
}{byLibrary: map[uintptr]*Plugin{}}

// Load opens and initializes the plugin at path. Loading one library again,
// by any path, returns the same Plugin.
func Load(path string) (*Plugin, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, errorf(NotFound, "cannot load the PJRT plugin: %v", err)
	}
	if err := checkWhole(path); err != nil {
		return nil, err
	}
	loaded.Lock()
	defer loaded.Unlock()
	library, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, errorf(InvalidArgument, "%s is not a shared library that this machine can load: %v", path, err)
	}
	if p := loaded.byLibrary[library]; p != nil {
		return p, nil
	}
	p, err := open(path, library)
	if err != nil {
		return nil, err
	}
	loaded.byLibrary[library] = p
	return p, nil
}

func open(path string, library uintptr) (*Plugin, error) {
	symbol, err := purego.Dlsym(library, "GetPjrtApi")
	if err != nil {
		return nil, errorf(InvalidArgument, "%s is not a PJRT plugin: it does not export GetPjrtApi", path)
	}
	var getAPI func() *api
	purego.RegisterFunc(&getAPI, symbol)
	start := getAPI()
	if start == nil || start.structSize < unsafe.Sizeof(*start) {
		return nil, errorf(InvalidArgument, "%s is not a PJRT plugin: GetPjrtApi returns no function table", path)
	}
	p := &Plugin{path: path, version: start.pjrtAPIVersion, extensions: *(**extensionBase)(unsafe.Pointer(&start.extensionStart))}
	if major, minor := p.APIVersion(); major != 0 || minor < oldestMinor {
		return nil, errorf(FailedPrecondition,
			"%s has PJRT API version %d.%d; want 0.%d or a later 0.x, so install another release of it",
			path, major, minor, oldestMinor)
	}
	slots := (start.structSize - unsafe.Sizeof(*start)) / unsafe.Sizeof(uintptr(0))
	p.table = unsafe.Slice((*uintptr)(unsafe.Add(unsafe.Pointer(start), unsafe.Sizeof(*start))), slots)
	if !p.has(errorDestroy.slot) || !p.has(errorMessage.slot) || !p.has(errorGetCode.slot) {
		return nil, errorf(InvalidArgument, "%s is not a usable PJRT plugin: it cannot report errors", path)
	}
	return p, pluginInitialize.call(p, &pluginInitializeArgs{})
}

// Path returns the absolute path that the plugin was first loaded from.
func (p *Plugin) Path() string { return p.path }

// APIVersion returns the version of the C API that the plugin implements.
func (p *Plugin) APIVersion() (major, minor int) {
	return int(p.version.majorVersion), int(p.version.minorVersion)
}

// Attributes returns what the plugin says of itself, such as
// "stablehlo_current_version".
func (p *Plugin) Attributes() (NamedValues, error) {
	var args pluginAttributesArgs
	if err := pluginAttributes.call(p, &args); err != nil {
		return nil, err
	}
	return decodeValues(args.attributes, args.numAttributes), nil
}

package pjrt

import "unsafe"

// Launch holds the arguments and results of one execution. It can be used again
// once its results have been taken, so that a call allocates nothing.
type Launch struct {
	plugin  *Plugin
	run     frame[executeArgs]
	options executeOptions
	ready   frame[eventIsReadyArgs]
	event   frame[eventArgs]

	arguments, results [][]uintptr // by device
	events             []uintptr
}

type executeOptions struct {
	header
	sendCallbacks               uintptr
	recvCallbacks               uintptr
	numSendOps                  uintptr
	numRecvOps                  uintptr
	launchID                    int32
	nonDonatableInputIndices    *int64
	numNonDonatableInputIndices uintptr
	context                     uintptr
	callLocation                uintptr
	numTasks                    uintptr
	taskIds                     uintptr
	incarnationIds              uintptr
}

type executeArgs struct {
	header
	executable           uintptr
	options              *executeOptions
	argumentLists        **uintptr
	numDevices           uintptr
	numArgs              uintptr
	outputLists          **uintptr
	deviceCompleteEvents *uintptr
	executeDevice        uintptr
}

var (
	executeOptionsHeader = mirror[executeOptions]("ExecuteOptions")
	execute              = define[executeArgs]("LoadedExecutable_Execute")
)

// NewLaunch makes room for an execution of e. The counts must be the program's
// own: the plugin writes results without checking.
func (e LoadedExecutable) NewLaunch(devices, arguments, results int) *Launch {
	l := &Launch{plugin: e.plugin, events: make([]uintptr, devices), options: executeOptions{header: executeOptionsHeader}}
	l.ClearContext()
	l.run.args = executeArgs{
		executable: e.handle, options: &l.options, deviceCompleteEvents: unsafe.SliceData(l.events),
		numDevices: uintptr(devices), numArgs: uintptr(arguments),
	}
	l.arguments, l.run.args.argumentLists = handleLists(devices, arguments)
	l.results, l.run.args.outputLists = handleLists(devices, results)
	return l
}

// handleLists makes a matrix of handles, and C's view of it as an array of rows.
func handleLists(rows, columns int) ([][]uintptr, **uintptr) {
	lists, starts := make([][]uintptr, rows), make([]*uintptr, rows)
	for i := range lists {
		lists[i] = make([]uintptr, columns)
		starts[i] = unsafe.SliceData(lists[i])
	}
	return lists, unsafe.SliceData(starts)
}

// ClearContext undoes SetContext.
func (l *Launch) ClearContext() { l.SetContext(ExecuteContext{handle: l.plugin.emptyContext()}) }

// SetDevice makes a launch for one device run only the part of the program that is on d.
func (l *Launch) SetDevice(d Device) { l.run.args.executeDevice = d.handle }

// SetArgument gives one device its buffer for one parameter.
func (l *Launch) SetArgument(device, parameter int, b Buffer) {
	l.arguments[device][parameter] = b.handle
}

// Execute starts the program. It takes the memory of the arguments that the
// program donates, except for the parameters listed in keep. It may run a small
// program to its end, and may wait when many are queued. After a success the
// caller owns every Result and Done.
func (l *Launch) Execute(keep []int64) error {
	l.options.nonDonatableInputIndices = unsafe.SliceData(keep)
	l.options.numNonDonatableInputIndices = uintptr(len(keep))
	return execute.callIn(l.plugin, &l.run)
}

// ExecuteEach is Execute with one call of the plugin for each of the executable's
// devices in turn. It is only for a program whose devices never wait for each
// other. If one call fails, it frees what the earlier ones made.
func (l *Launch) ExecuteEach(devices []Device, keep []int64) error {
	all := l.run.args
	defer func() { l.run.args = all }()
	l.run.args.numDevices = 1
	for i, device := range devices {
		l.run.args.executeDevice, l.run.args.deviceCompleteEvents = device.handle, &l.events[i]
		l.run.args.argumentLists = &unsafe.Slice(all.argumentLists, len(devices))[i]
		l.run.args.outputLists = &unsafe.Slice(all.outputLists, len(devices))[i]
		if err := l.Execute(keep); err != nil {
			for earlier := range i {
				l.Done(earlier).Destroy()
				for result := range l.results[earlier] {
					l.Result(earlier, result).Destroy()
				}
			}
			return err
		}
	}
	return nil
}

// Result returns one device's buffer for one result.
func (l *Launch) Result(device, result int) Buffer {
	return Buffer{l.plugin, l.results[device][result]}
}

// TakeIfDone destroys one device's event and returns true, if its work has already
// ended well. It allocates nothing.
func (l *Launch) TakeIfDone(device int) bool {
	l.ready.args.event, l.event.args.event = l.events[device], l.events[device]
	if eventIsReady.callIn(l.plugin, &l.ready) != nil || !l.ready.args.isReady || eventAwait.callIn(l.plugin, &l.event) != nil {
		return false
	}
	eventDestroy.callIn(l.plugin, &l.event)
	return true
}

// Done returns the event for the end of one device's work.
func (l *Launch) Done(device int) Event { return Event{l.plugin, l.events[device]} }

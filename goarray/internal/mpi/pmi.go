package mpi

// MPICH and its kin learn of each other through their launcher, with version 1 of the Process
// Management Interface: lines of "cmd=NAME key=value ...", each answered by one. It is a store with
// barriers, which a job has too. Answering it here lets MPI start however the processes were started.

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// maxValue is the longest value that the library is told it may store.
const maxValue = 1024

// manager answers one process's library.
type manager struct {
	count int
	// gather returns what every process passes, once all have.
	gather func(own []byte) ([][]byte, error)

	known, fresh map[string]string // all the values, and this process's since the last barrier
}

// newManager takes a name for the machine of each process.
func newManager(machines []string, gather func([]byte) ([][]byte, error)) *manager {
	m := &manager{count: len(machines), gather: gather, known: map[string]string{}, fresh: map[string]string{}}
	if text := mapping(machines); len(text) < maxValue-100 { // or else the library goes by the hosts' names
		m.known["PMI_process_mapping"] = text
	}
	return m
}

// mapping tells which processes share a machine, in blocks of a first machine, a number of
// machines, and the processes on each.
func mapping(machines []string) string {
	var names []string
	var blocks [][3]int
	for rest := machines; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0] {
			run++
		}
		if !slices.Contains(names, rest[0]) {
			names = append(names, rest[0])
		}
		machine, last := slices.Index(names, rest[0]), len(blocks)-1
		if last >= 0 && blocks[last][0]+blocks[last][1] == machine && blocks[last][2] == run {
			blocks[last][1]++
		} else {
			blocks = append(blocks, [3]int{machine, 1, run})
		}
		rest = rest[run:]
	}
	text := "(vector"
	for _, b := range blocks {
		text += fmt.Sprintf(",(%d,%d,%d)", b[0], b[1], b[2])
	}
	return text + ")"
}

// serve answers until it cannot. It then leaves the library waiting, since one that is refused ends the process.
func (m *manager) serve(connection io.ReadWriter) error {
	lines := bufio.NewScanner(connection)
	for lines.Scan() {
		request := map[string]string{}
		for word := range strings.FieldsSeq(lines.Text()) {
			key, value, _ := strings.Cut(word, "=")
			request[key] = value
		}
		reply, err := m.answer(request)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(connection, "cmd=%s\n", reply); err != nil {
			return err
		}
	}
	return io.ErrUnexpectedEOF
}

func (m *manager) answer(request map[string]string) (string, error) {
	switch request["cmd"] {
	case "init":
		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0", nil
	case "get_maxes":
		return fmt.Sprintf("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=%d", maxValue), nil
	case "get_appnum":
		return "appnum rc=0 appnum=0", nil
	case "get_universe_size":
		return fmt.Sprintf("universe_size rc=0 size=%d", m.count), nil
	case "get_my_kvsname":
		return "my_kvsname rc=0 kvsname=" + m.known[nameKey], nil
	case "put":
		m.known[request["key"]], m.fresh[request["key"]] = request["value"], request["value"]
		return "put_result rc=0", nil
	case "get":
		if value, found := m.known[request["key"]]; found {
			return "get_result rc=0 value=" + value, nil
		}
		return "get_result rc=1 msg=not_found", nil
	case "barrier_in":
		return "barrier_out rc=0", m.barrier()
	case "finalize":
		return "finalize_ack rc=0", nil
	}
	return "", fmt.Errorf("the MPI library sent its launcher the request %v, which only mpiexec can answer", request)
}

// nameKey holds the name of the processes' world, after which the library names its shared memory.
const nameKey = "goarray_world"

// barrier also brings every value here, so that the library can ask for one after the job has ended.
func (m *manager) barrier() error {
	own, _ := json.Marshal(m.fresh)
	clear(m.fresh)
	all, err := m.gather(own)
	for i := 0; i < len(all) && err == nil; i++ {
		var values map[string]string
		err = json.Unmarshal(all[i], &values)
		maps.Copy(m.known, values)
	}
	return err
}

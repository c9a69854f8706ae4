package mappings

import (
	"bytes"
	"io"
	"os"
	"strconv"
)

// measure asks the kernel. It reads the limit each time, since that can be raised while the process runs.
func measure() (used, limit int) {
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	limit, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 0, 0
	}
	list, err := os.Open("/proc/self/maps")
	if err != nil {
		return 0, 0
	}
	defer list.Close()
	var lines lineCount
	if _, err := io.Copy(&lines, list); err != nil {
		return 0, 0
	}
	return int(lines), limit
}

// pages returns the size of the address space, which the kernel tells at once, or 0.
func pages() int {
	text, _ := os.ReadFile("/proc/self/statm")
	size, _, _ := bytes.Cut(text, []byte(" "))
	n, _ := strconv.Atoi(string(size))
	return n
}

type lineCount int

func (n *lineCount) Write(text []byte) (int, error) {
	*n += lineCount(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

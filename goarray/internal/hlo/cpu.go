package hlo

// This file reads the CPU plugin's own serialized forms.

import (
	"bytes"
	"debug/elf"

	"goarray/goarray/internal/hlo/field"
)

// CPUCodeSize adds up the machine code and its data in a serialized executable.
func CPUCodeSize(executable []byte) (size int64) {
	for object := range message(executable).Child(field.StoredCode).Children(field.CodeObjects) {
		file, err := elf.NewFile(bytes.NewReader(object.Child(field.ObjectContents)))
		if err != nil {
			continue
		}
		for _, section := range file.Sections {
			if section.Flags&elf.SHF_ALLOC != 0 && section.Size < 1<<32 { // a larger one is damaged, and could overflow the sum
				size += int64(section.Size)
			}
		}
	}
	return size
}

// CPUDeviceCount counts the devices of a serialized topology.
func CPUDeviceCount(topology []byte) (count int) {
	for range message(topology).Children(field.TopologyDevices) {
		count++
	}
	return count
}

// CPUObjects counts the object files in a serialized executable, each of which the plugin maps by itself.
func CPUObjects(executable []byte) (count int) {
	for range message(executable).Child(field.StoredCode).Children(field.CodeObjects) {
		count++
	}
	return count
}

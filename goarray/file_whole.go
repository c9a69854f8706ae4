package goarray

// Files that are read or written in one piece.

import (
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/tensorfile"
)

// CheckProgramStart refuses a file that cannot be a program, from its first bytes, so that a large one of
// another kind need not be read. Some tens of kilobytes are enough. It does not vouch for what it accepts.
func CheckProgramStart(start []byte) error {
	if err := program.CheckStart(start); err != nil {
		return programError(err)
	}
	return nil
}

// WriteFile gives a file some content as [Save] does: whole or not at all. It suits a
// serialized executable, an export or a profile.
func WriteFile(path string, content []byte) error {
	return fileError(tensorfile.WriteBytes(path, content))
}

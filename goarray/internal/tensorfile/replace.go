package tensorfile

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	writeBuffer = 256 << 10
	maxLinks    = 40 // as many as Linux follows
)

// replaceFile gives path the content that encode writes, atomically.
func replaceFile(path string, encode func(io.Writer) error) error {
	d, err := newDraft(path, false)
	if err != nil {
		return err
	}
	defer d.discard()
	w := bufio.NewWriterSize(d.file, writeBuffer)
	if err := encode(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return d.commit()
}

// WriteBytes replaces a file of any format, whole or not at all.
func WriteBytes(path string, data []byte) error {
	return replaceFile(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// followLinks returns the name that path leads to, and its file if there is
// one. Paths are never cleaned: "link/.." is not the directory that holds link.
func followLinks(path string) (string, fs.FileInfo, error) {
	for range maxLinks {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) && path != "" {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		link, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(link) {
			dir, _ := filepath.Split(path)
			link = dir + link
		}
		path = link
	}
	return "", nil, &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
}

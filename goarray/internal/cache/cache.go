package cache

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	entrySuffix = ".entry"
	draftSuffix = ".draft"
	// draftLife is the age at which a draft is taken to be that of a dead writer.
	draftLife = time.Hour
)

// Key names an entry. It is a SHA-256 of all that the content depends on.
type Key [32]byte

// Cache is a folder of entries whose total size is bounded.
type Cache struct {
	folder string
	limit  int64
}

// New returns the current user's cache under root, with room for limit bytes.
func New(root string, limit int64) *Cache {
	return &Cache{folder: filepath.Join(root, fmt.Sprintf("goarray-%d", os.Geteuid())), limit: limit}
}

// open makes the folder if need be. Entries hold machine code, so it refuses a
// folder that another user could write to; the handle keeps that from changing.
func (c *Cache) open() (*os.Root, error) {
	if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.OpenRoot(c.folder)
	if err != nil {
		return nil, err
	}
	info, err := folder.Stat(".")
	if err == nil && (info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		err = fs.ErrPermission
	}
	if err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

func (k Key) name() string { return hex.EncodeToString(k[:]) + entrySuffix }

// Get returns an entry's content, or nil, and marks it as recently used.
func (c *Cache) Get(key Key) []byte {
	folder, err := c.open()
	if err != nil {
		return nil
	}
	defer folder.Close()
	data, err := folder.ReadFile(key.name())
	if err != nil {
		return nil
	}
	_ = folder.Chtimes(key.name(), time.Time{}, time.Now())
	return data
}

// Put stores an entry, and removes the least recently used ones beyond the limit.
func (c *Cache) Put(key Key, data []byte) {
	if int64(len(data)) > c.limit {
		return
	}
	folder, err := c.open()
	if err != nil {
		return
	}
	defer folder.Close()
	draft := rand.Text() + draftSuffix
	if writeDraft(folder, draft, data) != nil || folder.Rename(draft, key.name()) != nil {
		_ = folder.Remove(draft)
	}
	c.trim(folder)
}

// writeDraft names the file only once it is whole, where the file system can, so that a killed writer leaves nothing.
func writeDraft(folder *os.Root, name string, data []byte) error {
	dir, err := folder.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	if fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600); err == nil {
		file := os.NewFile(uintptr(fd), name)
		defer file.Close()
		if _, err := file.Write(data); err != nil {
			return err
		}
		if unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), int(dir.Fd()), name, unix.AT_SYMLINK_FOLLOW) == nil {
			return nil
		}
	}
	return folder.WriteFile(name, data, 0o600)
}

func (c *Cache) trim(folder *os.Root) {
	listed, _ := fs.ReadDir(folder.FS(), ".")
	var entries []fs.FileInfo
	for _, item := range listed {
		info, err := item.Info()
		switch {
		case err != nil: // another process has removed it
		case strings.HasSuffix(info.Name(), entrySuffix):
			entries = append(entries, info)
		case strings.HasSuffix(info.Name(), draftSuffix) && time.Since(info.ModTime()) > draftLife:
			_ = folder.Remove(info.Name())
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range entries {
		if total += info.Size(); total > c.limit {
			_ = folder.Remove(info.Name())
		}
	}
}

package tensorfile

// A file is written as a draft in its folder, which then takes its place. Where the file system
// can, a draft has no name until it is complete, so a writer that is killed leaves nothing. A draft
// with a name is locked for as long as its writer lives, and later writers sweep the others away.

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	draftPrefix, draftSuffix = ".goarray-", ".tmp"
	// foreignDraftLife is how long another machine's draft must have been idle to count
	// as abandoned. Not every shared file system shows one machine the locks of another.
	foreignDraftLife = time.Hour
	// sweepAllowance is how many entries of folders a write lists, on average.
	sweepAllowance = 1000
)

// ownPrefix starts the names of the drafts whose locks this kernel has.
var ownPrefix = sync.OnceValue(func() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		boot = []byte(rand.Text())
	}
	return fmt.Sprintf("%s%08x-", draftPrefix, crc32.ChecksumIEEE(boot))
})

func newDraftName() string { return ownPrefix() + rand.Text() + draftSuffix }

func isDraftName(name string) bool {
	return strings.HasPrefix(name, draftPrefix) && strings.HasSuffix(name, draftSuffix) && !strings.Contains(name, "/")
}

// draft is the future content of target. Its maker must call discard, after commit too.
type draft struct {
	file           *os.File
	target, folder string // the folder is empty, or ends with a slash
	name           string // in the folder; empty while it has none
}

// newDraft starts to replace what path leads to. Other processes can open a draft that is named.
func newDraft(path string, named bool) (*draft, error) {
	target, old, err := followLinks(path)
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o666) // less the umask
	if old != nil {
		if err := checkRegular(old); err != nil {
			return nil, err
		}
		// A rename would get round the protection of a read-only file.
		if err := unix.Access(target, unix.W_OK); err != nil {
			return nil, &fs.PathError{Op: "access", Path: target, Err: err}
		}
		mode = old.Mode().Perm()
	}
	d := &draft{target: target}
	d.folder, _ = filepath.Split(target)
	sweep(d.folder)
	if named || !d.createUnnamed(mode) {
		if err := d.createNamed(mode); err != nil {
			return nil, d.explain("create", err)
		}
	}
	if old != nil {
		inherit(d.file, old)
	}
	return d, nil
}

func (d *draft) createUnnamed(mode fs.FileMode) bool {
	fd, err := unix.Open(d.folder+".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return false
	}
	d.file = os.NewFile(uintptr(fd), d.target)
	if _, err := os.Stat(d.descriptor()); err != nil { // without /proc it could never get a name
		d.file.Close()
		return false
	}
	_ = lock(d.file) // nobody else can have it yet
	return true
}

func (d *draft) descriptor() string { return fmt.Sprint("/proc/self/fd/", d.file.Fd()) }

func (d *draft) createNamed(mode fs.FileMode) (err error) {
	for {
		d.name = newDraftName()
		if d.file, err = os.OpenFile(d.folder+d.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return err
		}
		// A sweep may come between the creation and the lock.
		if lock(d.file) != unix.EWOULDBLOCK {
			if _, err := os.Lstat(d.folder + d.name); !errors.Is(err, fs.ErrNotExist) {
				return nil
			}
		}
		d.file.Close()
	}
}

func lock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// inherit copies what it may of old's owner and mode. Failure is safe: the file
// was created with no more permissions than old has.
func inherit(file *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok && file.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		file.Chown(-1, int(stat.Gid))
	}
	file.Chmod(old.Mode().Perm())
}

// explain names the target in an error of the operating system, in place of the draft. Nil stays nil.
func (d *draft) explain(op string, err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: op, Path: d.target, Err: number}
	}
	return err
}

// commit puts the draft, durably, in the target's place.
func (d *draft) commit() error {
	if err := d.file.Sync(); err != nil {
		return d.explain("sync", err)
	}
	if d.name == "" { // a link cannot replace a file
		d.name = newDraftName()
		if err := unix.Linkat(unix.AT_FDCWD, d.descriptor(), unix.AT_FDCWD, d.folder+d.name, unix.AT_SYMLINK_FOLLOW); err != nil {
			return d.explain("link", err)
		}
	}
	if err := os.Rename(d.folder+d.name, d.target); err != nil {
		return d.explain("rename", err)
	}
	d.name = ""
	// The file is in place, so a folder that cannot be synced is no failure.
	if folder, err := os.Open(d.folder + "."); err == nil {
		folder.Sync()
		folder.Close()
	}
	return nil
}

// discard closes the draft, and removes it unless it has been committed.
func (d *draft) discard() {
	d.file.Close()
	if d.name != "" {
		os.Remove(d.folder + d.name)
	}
}

// sweepDebt is how many entries the last sweep listed beyond the allowance of the writes since.
var sweepDebt atomic.Int64

// sweep removes a folder's abandoned drafts. After a large folder it
// skips some turns, so that filling one with files stays linear.
func sweep(folder string) {
	if sweepDebt.Add(-sweepAllowance) > 0 {
		return
	}
	listing, err := os.OpenFile(folder+".", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(0)
	sweepDebt.Store(int64(len(names)))
	for _, name := range names {
		if isDraftName(name) {
			removeIfAbandoned(folder+name, strings.HasPrefix(name, ownPrefix()))
		}
	}
}

func removeIfAbandoned(path string, own bool) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	err = lock(file)
	if own && err == nil || err != unix.EWOULDBLOCK && time.Since(info.ModTime()) > foreignDraftLife {
		os.Remove(path)
	}
}

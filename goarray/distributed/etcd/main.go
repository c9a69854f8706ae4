// Command goarray-etcd is the etcd that process 0 of a job starts. It is a module
// of its own so that nothing else compiles, or depends on, etcd's server.
//
// It serves a Unix socket in a private temporary folder, prints "ready 1 FOLDER",
// and runs until its standard input closes, its parent dies or it gets a signal.
// Then it removes the folder. Nothing is synced to disk, since nothing is kept.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

const folderPattern = "goarray-etcd-*"

func main() {
	port := flag.Int("port", 0, "also serve this port of 127.0.0.1, with no access control")
	flag.Parse()
	if err := run(*port); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(port int) error {
	ended := watchParent()
	folder, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	removeAbandoned(folder)
	if folder, err = os.MkdirTemp(folder, folderPattern); err != nil {
		return err
	}
	// The server is not stopped first: that takes time, and saves only what goes here.
	defer func() {
		for range 3 {
			if os.RemoveAll(folder) == nil {
				return
			}
		}
	}()
	if err := lock(folder); err != nil {
		return err
	}
	// A socket's path has at most 107 bytes, so the sockets are named from within.
	if err := os.Chdir(folder); err != nil {
		return err
	}
	wal.SegmentSizeBytes = 4 << 20 // two are allocated in advance
	server, err := embed.StartEtcd(configuration(port))
	if err != nil {
		return err
	}
	for ready := server.Server.ReadyNotify(); ; ready = nil {
		select {
		case <-ready:
			fmt.Println("ready 1", folder)
		case err := <-server.Err():
			return err
		case <-server.Server.StopNotify():
			return errors.New("etcd stopped")
		case <-ended:
			return nil
		}
	}
}

func configuration(port int) *embed.Config {
	c := embed.NewConfig()
	c.Dir = "data"
	c.ListenClientUrls = []url.URL{{Scheme: "unix", Host: "client:0"}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	if port != 0 {
		c.ListenClientUrls = append(c.ListenClientUrls, url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	}
	c.ListenPeerUrls = []url.URL{{Scheme: "unix", Host: "peer:0"}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.TickMs, c.ElectionMs = 10, 50 // one member need not wait to elect itself
	c.UnsafeNoFsync = true
	c.EnableGRPCGateway = false
	c.MaxRequestBytes = 33 << 20 // above group.MaxValueSize
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, "10m"
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return c
}

// watchParent returns a channel that gets a value when the job is over. The end
// of the input is not enough: a process that the parent forked keeps it open.
func watchParent() <-chan os.Signal {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// It comes with each write to a client that has hung up, not only to a parent that has.
	signal.Ignore(syscall.SIGPIPE)
	parent := os.Getppid()
	go func() {
		io.Copy(io.Discard, os.Stdin)
		ended <- syscall.SIGHUP
	}()
	go func() {
		for os.Getppid() == parent {
			time.Sleep(200 * time.Millisecond)
		}
		ended <- syscall.SIGHUP
	}()
	return ended
}

// lock marks a folder as in use until this process ends.
func lock(folder string) error {
	fd, err := syscall.Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if err = syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		syscall.Close(fd)
	}
	return err
}

// removeAbandoned removes the folders of servers that were killed together with
// their parents. A folder gets its data only once it is locked.
func removeAbandoned(temporary string) {
	members, _ := filepath.Glob(filepath.Join(temporary, folderPattern, "data", "member"))
	for _, member := range members {
		if folder := filepath.Dir(filepath.Dir(member)); lock(folder) == nil {
			os.RemoveAll(folder)
		}
	}
}

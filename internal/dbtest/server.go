package dbtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"cdc/internal/dbtest/child"
)

// patience bounds a start or a stop; it is generous because tests share the machine.
const patience = 2 * time.Minute

// server is what all servers have in common: a directory, a port and a process.
type server struct {
	// Dir holds the data directory, the log and any certificates.
	Dir string
	// Port stays the same across restarts.
	Port int

	owner   *syscall.Credential // nil unless we are root, as whom no server runs
	process *os.Process
	exited  chan struct{}

	mu        sync.Mutex
	databases []*Database
}

func (s *server) prepare() (err error) {
	if s.Port, err = FreePort(); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if s.owner, err = nobody(); err != nil {
			return err
		}
	}
	if s.Dir, err = os.MkdirTemp("", "cdc-server-"); err != nil {
		return err
	}
	return s.own(s.Dir)
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// Addr is the server's host:port.
func (s *server) Addr() string { return fmt.Sprintf("127.0.0.1:%d", s.Port) }

// DataDir is the server's data directory.
func (s *server) DataDir() string { return filepath.Join(s.Dir, "data") }

// Pid is the server's main process.
func (s *server) Pid() int { return s.process.Pid }

// Log returns all that the server has logged.
func (s *server) Log() string {
	text, err := os.ReadFile(filepath.Join(s.Dir, "log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *server) own(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, int(s.owner.Uid), int(s.owner.Gid))
}

func (s *server) writeFile(path string, content []byte) error {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return s.own(path)
}

func (s *server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "TMPDIR=" + s.Dir, "LC_ALL=C", "TZ=UTC"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func (s *server) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// launch starts the server and waits until ping succeeds.
func (s *server) launch(cmd *exec.Cmd, ping func(context.Context) error) error {
	log, err := os.OpenFile(filepath.Join(s.Dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if s.exited, err = child.Start(cmd); err != nil {
		return err
	}
	s.process = cmd.Process

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for ping(ctx) != nil {
		select {
		case <-s.exited:
			return fmt.Errorf("%s exited while starting:\n%s", cmd.Path, s.Log())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready after %v:\n%s", cmd.Path, patience, s.Log())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// halt signals the server and waits for it to exit. A stopped server is left as it is.
func (s *server) halt(signal syscall.Signal) error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
	case <-time.After(patience):
		return fmt.Errorf("the server is still running %v after signal %q:\n%s", patience, signal, s.Log())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, db := range s.databases {
		db.dropIdleConnections()
	}
	return nil
}

func (s *server) remove(signal syscall.Signal) {
	if s.halt(signal) != nil {
		_ = s.process.Kill()
	}
	for _, db := range s.databases {
		db.Close()
	}
	_ = os.RemoveAll(s.Dir)
}

func (s *server) open(engine Engine, name, superuser string) (*Database, error) {
	db := &Database{Engine: engine, Name: name, Addr: s.Addr(), superuser: superuser}
	if err := db.connect(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databases = append(s.databases, db)
	return db, nil
}

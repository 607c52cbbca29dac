package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"modernc.org/sqlite"

	"cdc/internal/fault"
)

// A database in WAL mode has two files beside it, -wal and -shm, while any program has it open. Whoever opens it first makes
// them, even a reader, and a reader cannot remove them again. If they were ours, the owner could never write again.
//
// So a guest, a reader who is neither the owner nor root, never lets SQLite make them. It first takes the shared lock
// that every reader holds, under which nobody removes them, and then:
//   - if they exist, it opens the database as usual;
//   - if not, the database file holds everything, and is opened as immutable. The owner may come back at any moment and
//     change it, but makes -wal first. So each row is checked against that, and the connection then fails as transient.

// isGuest reports whether files that this process made beside the database would not be its owner's. SQLite gives root's to the owner.
func isGuest(path string) bool {
	var file syscall.Stat_t
	return os.Geteuid() != 0 && syscall.Stat(path, &file) == nil && int(file.Uid) != os.Geteuid()
}

type guestConnector struct{ path, uri string }

func (guestConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (g guestConnector) Connect(ctx context.Context) (driver.Conn, error) {
	path, err := filepath.EvalSymlinks(g.path)
	if err != nil {
		return nil, err
	}
	file, err := borrowFile(path)
	if err != nil {
		return nil, usage(err, "check the permissions of the file")
	}
	conn := &guestConn{file: file, path: path}
	options, err := conn.prepare(ctx)
	if err == nil {
		conn.Conn, err = g.Driver().Open(g.uri + options)
	}
	if err != nil {
		file.giveBack()
		return nil, err
	}
	return conn, nil
}

// visit is the state in which a guest found the database.
type visit int

const (
	withoutWAL visit = iota // it is in another journal mode
	sharedWAL               // its owner has it open, or has left the two files
	closedWAL
)

type guestConn struct {
	driver.Conn
	file  *lockFile
	path  string
	visit visit
}

// prepare returns the options with which to open the database.
func (c *guestConn) prepare(ctx context.Context) (string, error) {
	if !c.file.inWALMode() {
		return "", nil // and a lasting lock would keep writers out
	}
	if err := c.file.lockShared(ctx); err != nil {
		return "", err
	}
	switch {
	case !c.file.inWALMode():
		return "", c.changed()
	case !exists(c.path + "-wal"):
		c.visit = closedWAL
		return "&immutable=1", nil
	case !exists(c.path + "-shm"):
		return "", fault.Transient("%s has a -wal file and no -shm, which only its owner may make: waiting for the owner to open it", c.path)
	}
	c.visit = sharedWAL
	return "", nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// check fails once the way in which the database was opened is no longer safe.
func (c *guestConn) check() error {
	if c.visit == closedWAL && exists(c.path+"-wal") {
		return c.changed()
	}
	return nil
}

func (c *guestConn) changed() error {
	return fault.Transient("the owner of %s has opened it, or changed its journal mode", c.path)
}

func (c *guestConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if c.visit == withoutWAL && c.file.inWALMode() {
		return nil, c.changed()
	}
	stmt, err := c.Conn.(driver.ConnPrepareContext).PrepareContext(ctx, query)
	if err != nil {
		return nil, c.explain(err)
	}
	return guestStmt{stmt, c}, nil
}

// explain puts a failed check before err, which may be the damage that a change under our feet looks like.
func (c *guestConn) explain(err error) error {
	if changed := c.check(); changed != nil {
		return changed
	}
	return err
}

func (c *guestConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}

func (c *guestConn) IsValid() bool { return c.Conn.(driver.Validator).IsValid() }

func (c *guestConn) Close() error {
	defer c.file.giveBack()
	return c.Conn.Close()
}

type guestStmt struct {
	driver.Stmt
	conn *guestConn
}

func (s guestStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.Stmt.(driver.StmtExecContext).ExecContext(ctx, args)
	return result, s.conn.explain(err)
}

func (s guestStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := s.Stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		return nil, s.conn.explain(err)
	}
	return guestRows{rows, s.conn}, nil
}

type guestRows struct {
	driver.Rows
	conn *guestConn
}

// Next checks after reading, and at the end of the rows too: what is missing can be as wrong as what is there.
func (r guestRows) Next(values []driver.Value) error { return r.conn.explain(r.Rows.Next(values)) }

package main

import (
	"context"
	"errors"

	"cdc/internal/dbtest"
)

// failOver crashes the server, and sends everyone to a successor that has all its commits.
func (s *source) failOver() error {
	old := s.server
	var err error
	switch old := old.(type) {
	case *dbtest.Postgres:
		err = s.promoteStandby(old)
	case *dbtest.MySQLServer:
		err = s.promoteReplica(old)
	}
	if err != nil {
		return err
	}
	s.proxy.Redirect(s.db.Load().Addr)
	old.Close()
	return nil
}

func (s *source) promoteStandby(old *dbtest.Postgres) error {
	if err := old.Crash(); err != nil {
		return err
	}
	successor, err := old.StartSuccessor()
	if err != nil {
		return err
	}
	s.server = successor
	s.db.Store(successor.Admin)
	return nil
}

// promoteReplica fails over to a server whose log has the same transactions, in other files and at other offsets.
func (s *source) promoteReplica(old *dbtest.MySQLServer) error {
	replica, err := startMySQL(old.Engine, true)
	if err != nil {
		return err
	}
	db, err := s.db.Load().On(replica)
	if err == nil {
		err = handOver(old, replica)
	}
	if err != nil {
		replica.Close()
		return err
	}
	s.server = replica
	s.db.Store(db)
	return nil
}

// handOver stops the primary's commits before it ends it. One that cdc had read and the replica had not would rightly be exit 4.
func handOver(primary, replica *dbtest.MySQLServer) error {
	if err := errors.Join(replica.Follow(primary), replica.AwaitReplication(primary)); err != nil {
		return err
	}
	lock, err := primary.Admin.SQL.Conn(context.Background())
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := lock.ExecContext(context.Background(), "FLUSH TABLES WITH READ LOCK"); err != nil {
		return err
	}
	return errors.Join(replica.AwaitReplication(primary), primary.Crash(), replica.Promote())
}

package pgoutput

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrNotSpooled ends a stream whose transaction could not be taken in parts. A stream without a Spool will bring it whole.
var ErrNotSpooled = errors.New("a large transaction cannot be taken in parts")

// maxSubtransactions bounds the memory for where each began.
const maxSubtransactions = 200_000

// Spool takes large transactions while they are still being decoded, and gives each back at its commit,
// as the messages that the server would have sent then.
//
// Otherwise the server writes a large transaction to its own disk, and begins to send only at the commit.
// With version 2 of the protocol it sends parts instead, among other transactions, and says later what became of them:
//
//	S xid, changes, E    a part; each change names the transaction or subtransaction that made it
//	A xid subxid         that subtransaction was rolled back, or with subxid = xid the whole
//	c xid lsn time       it committed
type Spool struct {
	Prefixes Prefixes // as the Reader's

	dir        string
	anyAborted func(xids []uint32) (bool, error)

	open      map[uint32]*spooled
	receiving *spooled // between S and E
	replaying *spooled // from c to its last message
	buffer    []byte
}

type spooled struct {
	xid  uint32
	file *spoolFile

	firstLSN, lastLSN uint64 // of its changes so far

	subtransactions []uint32         // that have not been rolled back, in the order of their first changes
	starts          map[uint32]int64 // and where those lie in the file

	begin, commit []byte // the messages that are still to be given back around the file's
}

// NewSpool returns a spool that keeps its files in dir. anyAborted asks the server about the subtransactions of a committed transaction.
func NewSpool(dir string, anyAborted func(xids []uint32) (bool, error)) *Spool {
	return &Spool{dir: dir, anyAborted: anyAborted, open: map[uint32]*spooled{}}
}

// Close drops the transactions that have not ended. The next stream sends them again from their beginning.
func (s *Spool) Close() {
	for _, tx := range s.open {
		s.drop(tx)
	}
	s.receiving, s.replaying, s.buffer = nil, nil, nil
}

// Empty reports whether no transaction is on its way.
func (s *Spool) Empty() bool { return len(s.open) == 0 }

// Yield returns how many bytes the transactions that are on their way have brought for one of WAL.
func (s *Spool) Yield() (yield float64) {
	for _, tx := range s.open {
		if tx.file.size > 0 {
			yield += float64(tx.file.size) / float64(max(tx.lastLSN-tx.firstLSN, 1))
		}
	}
	return yield
}

func (s *Spool) drop(tx *spooled) {
	tx.file.close()
	delete(s.open, tx.xid)
}

// holds reports whether a message is the spool's to take.
func (s *Spool) holds(data []byte) bool {
	return s.receiving != nil || len(data) > 0 && (data[0] == 'S' || data[0] == 'A' || data[0] == 'c')
}

func (s *Spool) take(data []byte, lsn uint64) (err error) {
	in := message{rest: data}
	switch tag := in.byte(); {
	case s.receiving == nil:
		err = s.takeBetweenParts(tag, &in)
	case tag == 'E':
		err = s.receiving.file.rest()
		s.receiving = nil
	case tag == 'M':
		in.uint32()
		err = s.refuseWanted(&in)
	case tag != 'O': // the transaction's origin, which names no transaction and is of no use to us
		xid := in.uint32()
		err = s.receiving.add(xid, lsn, tag, in.rest)
	}
	switch {
	case in.bad || errors.Is(err, ErrMalformed):
		return ErrMalformed
	case err != nil:
		return fmt.Errorf("%w: %v", ErrNotSpooled, err)
	}
	return nil
}

// refuseWanted drops a logical message, or has its transaction sent whole. In a part, the server gives a message
// the number of the whole transaction and not that of its subtransaction, so nothing tells whether it was rolled back.
func (s *Spool) refuseWanted(in *message) error {
	if read, _ := in.logical(); !s.Prefixes.Has(read.Prefix) {
		return nil
	}
	return fmt.Errorf("transaction %d has a message, which a savepoint might undo unseen", s.receiving.xid)
}

func (s *Spool) takeBetweenParts(tag byte, in *message) error {
	xid := in.uint32()
	tx := s.open[xid]
	switch {
	case tag == 'S':
		return s.startPart(xid, in.byte() == 1)
	case tag == 'A' && tx == nil:
		return nil // the server may announce the end of one that it never began to send
	case tx == nil:
		return ErrMalformed
	case tag == 'c':
		return s.commit(tx, in)
	}
	if aborted := in.uint32(); aborted == xid {
		s.drop(tx)
	} else {
		tx.rollBack(aborted)
	}
	return nil
}

func (s *Spool) startPart(xid uint32, first bool) error {
	if known := s.open[xid] != nil; known == first {
		// A part is missing, or would be there twice.
		return fmt.Errorf("the parts of transaction %d are out of order", xid)
	}
	if first {
		file, err := newSpoolFile(s.dir)
		if err != nil {
			return err
		}
		s.open[xid] = &spooled{xid: xid, file: file, starts: map[uint32]int64{}}
	}
	s.receiving = s.open[xid]
	return nil
}

func (t *spooled) add(xid uint32, lsn uint64, tag byte, fields []byte) error {
	if _, seen := t.starts[xid]; xid != t.xid && !seen {
		if len(t.subtransactions) == maxSubtransactions {
			return fmt.Errorf("transaction %d has over %d subtransactions", t.xid, maxSubtransactions)
		}
		t.subtransactions, t.starts[xid] = append(t.subtransactions, xid), t.file.size
	}
	t.firstLSN, t.lastLSN = cmp.Or(t.firstLSN, lsn), max(t.lastLSN, lsn)
	return t.file.add(lsn, tag, fields)
}

// rollBack drops all from a subtransaction's first change on. Whatever came later was its own or that of one inside it.
func (t *spooled) rollBack(xid uint32) {
	start, seen := t.starts[xid]
	if !seen {
		return
	}
	t.file.undo(start)
	for last := len(t.subtransactions) - 1; last >= 0 && t.starts[t.subtransactions[last]] >= start; last-- {
		delete(t.starts, t.subtransactions[last])
		t.subtransactions = t.subtransactions[:last]
	}
}

// commit begins to give the transaction back.
//
// The server announces a rollback only if it remembers having sent some of that subtransaction, and it forgets that
// for changes which it had first written to its disk, as after a reconnection. So its own record of their fate is asked too.
func (s *Spool) commit(tx *spooled, in *message) error {
	fields := in.take(1 + 8 + 8 + 8) // flags, where the commit starts and ends, and its time: those of a plain commit
	if fields == nil {
		return ErrMalformed
	}
	if len(tx.subtransactions) > 0 {
		if aborted, err := s.anyAborted(tx.subtransactions); err != nil {
			return err
		} else if aborted {
			return fmt.Errorf("the server sent changes of transaction %d that were rolled back, and did not say so", tx.xid)
		}
	}
	commitLSN, commitTime := fields[1:9], fields[17:]
	tx.begin = binary.BigEndian.AppendUint32(append(append([]byte{'B'}, commitLSN...), commitTime...), tx.xid)
	tx.commit = append([]byte{'C'}, fields...)
	s.replaying = tx
	return nil
}

// next gives back one message of the transaction that has committed. It is valid until the next call.
func (s *Spool) next() (data []byte, lsn uint64, err error) {
	tx := s.replaying
	if tx.begin != nil {
		data, tx.begin = tx.begin, nil
		return data, 0, nil
	}
	if s.buffer, lsn, err = tx.file.next(s.buffer); err != nil {
		return nil, 0, fmt.Errorf("%w: %v", ErrNotSpooled, err)
	}
	if s.buffer != nil {
		return s.buffer, lsn, nil
	}
	s.drop(tx)
	s.replaying = nil
	return tx.commit, 0, nil
}

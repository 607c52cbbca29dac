package binlog

import (
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"
)

// opening is what a GTID event says of its transaction.
type opening struct {
	Transaction
	begun, xa, noEffect bool
}

// sourceNames spares a string for each transaction, since the source seldom changes.
type sourceNames struct {
	raw  string
	name string
}

func (n *sourceNames) of(raw []byte, spell func([]byte) string) string {
	if string(raw) != n.raw {
		n.raw, n.name = string(raw), spell(raw)
	}
	return n.name
}

func spellUUID(raw []byte) string { return string(appendUUID(nil, raw)) }

func spellDomain(raw []byte) string {
	in := cursor{rest: raw}
	return strconv.FormatUint(in.little(4), 10)
}

func (n *sourceNames) parse(e event) (opening, error) {
	switch e.kind() {
	case mariaDBGTIDEvent:
		return n.parseMariaDB(e)
	case taggedGTIDEvent:
		return parseTagged(e)
	}
	return n.parseMySQL(e)
}

// parseMySQL takes the time of the commit on the first server, which a replica passes on.
func (n *sourceNames) parseMySQL(e event) (o opening, err error) {
	const originalFollows = 1 << 55
	in := e.body()
	in.take(1)
	uuid := in.take(16)
	o.GTID.Number = in.little(8)
	in.take(1 + 8 + 8) // what a replica needs to apply transactions side by side
	if o.Time = int64(in.little(7)); o.Time&originalFollows != 0 {
		o.Time = int64(in.little(7))
	}
	if in.bad || o.GTID.Number == 0 {
		return o, errMalformed
	}
	if o.Time == 0 { // the first server was too old to say
		o.Time = int64(e.seconds()) * 1e6
	}
	o.GTID.Source = n.of(uuid, spellUUID)
	return o, nil
}

func parseTagged(e event) (o opening, err error) {
	defer func() {
		if recover() != nil { // the library trusts the lengths that it reads
			err = errMalformed
		}
	}()
	var tagged replication.GtidTaggedLogEvent
	if err := tagged.Decode(e[headerSize:]); err != nil || len(tagged.SID) != 16 || tagged.GNO <= 0 {
		return o, errMalformed
	}
	o.GTID = GTID{Source: fmt.Sprintf("%s:%s", spellUUID(tagged.SID), tagged.Tag), Number: uint64(tagged.GNO)}
	o.Time = int64(tagged.OriginalCommitTimestamp)
	return o, nil
}

func (n *sourceNames) parseMariaDB(e event) (o opening, err error) {
	const standalone, hasCommitID, preparedXA, completedXA = 1, 2, 64, 128
	const startsAlter, withdrawsAlter = 2, 8
	in := e.body()
	o.GTID.Number, o.GTID.Server = in.little(8), e.server()
	domain, flags := in.take(4), in.byte()
	if flags&hasCommitID != 0 {
		in.take(8)
	}
	if flags&(preparedXA|completedXA) != 0 {
		in.take(4)
		in.take(int(in.byte()) + int(in.byte()))
	}
	if in.bad {
		return o, errMalformed
	}
	// With binlog_alter_two_phase an ALTER is logged when it starts, and again when it commits or fails.
	o.noEffect = len(in.rest) > 0 && in.rest[0]&(startsAlter|withdrawsAlter) != 0
	o.GTID.Source, o.Time = n.of(domain, spellDomain), int64(e.seconds())*1e6
	o.begun, o.xa = flags&standalone == 0, flags&preparedXA != 0
	return o, nil
}

// parseGTIDList reads the position at which a MariaDB file begins. Of a domain's entries, the last is the latest.
func parseGTIDList(e event) (p Position, err error) {
	in := e.body()
	for count := in.little(4) & (1<<28 - 1); count > 0 && !in.bad; count-- {
		p.Add(GTID{spellDomain(in.take(4)), uint32(in.little(4)), in.little(8)})
	}
	return p, in.err()
}

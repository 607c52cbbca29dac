package export

import (
	"fmt"
	"regexp"
	"testing"

	"cdc/internal/cdctest"
)

func TestMessagesArePassedOverAndAcknowledged(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY)")
	listen := "cdc listen --once --messages '*' --batch-events 1 " + flags
	cdc.Shell(listen).Want(0)
	db.Exec(t, "SELECT pg_logical_emit_message(false, 'p', 'alone')", "INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'p', 'inside'); INSERT INTO t VALUES (2)",
		"SELECT pg_logical_emit_message(true, 'p', 'last')")
	cdc.Shell(listen + " | tee batches | cdc export --to lake | cdc ack; cdc export --to lake <batches").Want(0)
	cdctest.WantAll(t, cdc.Shell("cat batches").Stdout, "alone", "inside", "last")
	wantRows(t, cdc.Home+"/lake/public.t", inserted(2)...)
	if rest := cdc.Shell("ls lake; " + listen).Want(0).Stdout; rest != "_cdc\npublic.t\n" {
		t.Errorf("the folders, and what is still pending: %s", rest)
	}
}

func TestMaskedColumnsAreStoredAsTheirMasksMakeThem(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"cdc sync --once --to lake/ %s", "cdc listen --once --snapshot %s | cdc export --to lake | cdc ack"} {
		cdc := cdctest.New(t)
		cdc.Env = append(cdc.Env, "CDC_MASK_KEY=0123456789abcdef0123456789abcdef")
		db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY, born date, pay numeric(8,2), tags int[])", "INSERT INTO t VALUES (1, '1990-05-17', 12.5, '{1}')")
		export := fmt.Sprintf(command, flags+" --mask t.id=hash --mask t.born=keep:4 --mask t.pay=null --mask t.tags=const:hidden")
		cdc.Shell(export).Want(0)
		db.Exec(t, "UPDATE t SET born = '1991-01-01'", "DELETE FROM t")
		cdc.Shell(export).Want(0)
		folder := cdc.Home + "/lake/public.t"
		id := regexp.MustCompile(`^id=\w{16,}`).FindString(readRows(t, folder)[0])
		wantRows(t, folder, id+" born=1990 tags=hidden _op=upsert _seq=1", id+" born=1991 tags=hidden _op=update _seq=2", id+" _op=delete _seq=3")
	}
}

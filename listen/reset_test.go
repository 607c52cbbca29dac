package listen_test

import "testing"

func TestAcceptingAGapThatIsNoneGoesOnWithASnapshot(t *testing.T) {
	s := shared(t, withDoc, hundredDocs, "CREATE TABLE a_log (n int)", "INSERT INTO a_log VALUES (1)")
	s.pauseCopy()
	s.exec("DELETE FROM t WHERE id = 1", "UPDATE t SET id = 0 WHERE id = 100", "INSERT INTO a_log VALUES (2)")
	s.reset("--accept-gap")
	events := s.once().Want(0).Events()
	s.wantRebuilt(events, "t", "id", "doc")
	s.wantRebuilt(events, "a_log", "n")
}

func TestASnapshotThatAGapInterruptsStartsAgainAsAResync(t *testing.T) {
	s := shared(t, withDoc, hundredDocs)
	s.pauseCopy()
	s.dropSlot()
	s.createSlot()
	s.exec("DELETE FROM t WHERE id = 1")
	s.reset("--accept-gap")
	s.wantRebuilt(s.once("--allow", "truncate").Want(0).Events(), "t", "id", "doc")
}

func TestSnapshotAfterAcceptingAGapSaysThatItCopiesNothing(t *testing.T) {
	s := shared(t, keyed, "INSERT INTO t VALUES (1)")
	s.start()
	s.reset("--accept-gap")
	s.want(s.once("--snapshot").Want(0, "--snapshot copies nothing", "--resync"))
}

package txn

import "cdc/internal/catalog"

// mayMisreadLabels reports whether rows from a transaction on may spell an enum's label with a name that another has by the later look.
//
// A label that both looks have is compared by itself, and a row with a name that no label has is seen as it comes.
// That leaves the labels which are new to the table: one may have been renamed since the row was written, and another given its name.
func mayMisreadLabels(old, now *catalog.Table, xid uint32) bool {
	added, namedSince := 0, false
	for label, namedBy := range now.EnumLabels {
		if _, known := old.EnumLabels[label]; !known {
			added++
			namedSince = namedSince || int32(uint32(namedBy)-xid) >= 0 // transaction numbers wrap around
		}
	}
	return added > 1 && namedSince
}

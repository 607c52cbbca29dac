package codec

// Position returns a polled row's position as the output shows it.
func (t *Table) Position(row []Value) []byte {
	return parseLayout(&scanner{rest: describe(t)}).appendRowPosition(nil, row)
}

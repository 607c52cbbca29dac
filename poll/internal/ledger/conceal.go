package ledger

// Concealer encrypts the keys of rows, always to the same bytes.
type Concealer interface {
	Conceal(text []byte) []byte
	Reveal(concealed []byte) (text []byte, ok bool)
}

// Concealed returns the book with its keys encrypted in the file, which then has them in no useful order.
func (b Book) Concealed(concealer Concealer) Book {
	b.concealer = concealer
	return b
}

func (b Book) conceal(key []byte) []byte {
	if b.concealer == nil {
		return key
	}
	return b.concealer.Conceal(key)
}

func (b Book) reveal(stored []byte) (key []byte, ok bool) {
	if b.concealer == nil {
		return stored, true
	}
	return b.concealer.Reveal(stored)
}

package journal

import "encoding/binary"

// sealSize is the checksum and the version that lead every record.
const sealSize = 5

// pack lays out a struct of fixed-size fields, little-endian and without padding.
func pack[T any](record T) []byte {
	packed, err := binary.Append(nil, binary.LittleEndian, record)
	if err != nil {
		panic(err) // T is not of fixed size
	}
	return packed
}

func unpack[T any](data []byte) (record T, rest []byte, ok bool) {
	size, err := binary.Decode(data, binary.LittleEndian, &record)
	return record, data[size:], err == nil
}

func seal(body []byte) []byte {
	sealed := append(make([]byte, sealSize, sealSize+len(body)), body...)
	sealed[4] = formatVersion
	binary.LittleEndian.PutUint32(sealed, checksum(sealed[4:]))
	return sealed
}

// unseal returns a nil body if the checksum fails, and an error only for an intact record of another version.
func unseal(path string, sealed []byte) ([]byte, error) {
	if len(sealed) < sealSize || binary.LittleEndian.Uint32(sealed) != checksum(sealed[4:]) {
		return nil, nil
	}
	if sealed[4] != formatVersion {
		return nil, newerFormat(path, sealed[4])
	}
	return sealed[sealSize:], nil
}

package mask

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"os"
	"strings"

	"cdc/internal/fault"
)

// KeyVariable is the environment variable that holds the key.
const KeyVariable = "CDC_MASK_KEY"

const shortestKey = 16

// sealedPrefix begins no state and no record that is stored in clear.
const sealedPrefix = "\xffsealed1"

// Key is the secret behind hash. A nil Key leaves all that it is given as it is.
type Key struct {
	secret []byte
	sealer cipher.AEAD
}

// readKey takes the key from the environment. check is that of the key which the capture has used, or empty.
func readKey(check string) (*Key, error) {
	secret := strings.TrimSpace(strings.TrimPrefix(os.Getenv(KeyVariable), "\ufeff"))
	const makeOne = "make a key once, with openssl rand -hex 32, and give every run the same"
	switch {
	case secret == "" && check != "":
		return nil, fault.New(fault.Usage, "this capture hashes columns, and %s is not set", KeyVariable).Hint("set it to the key that the capture began with")
	case secret == "":
		return nil, fault.New(fault.Usage, "a hash needs a key, and %s is not set", KeyVariable).Hint(makeOne)
	case check == "" && len(secret) < shortestKey:
		return nil, fault.New(fault.Usage, "%s has fewer than %d characters, so it could be guessed", KeyVariable, shortestKey).Hint(makeOne)
	}
	key := &Key{secret: []byte(secret)}
	if check != "" && check != key.check() {
		return nil, fault.New(fault.Usage, "%s is not the key that this capture has hashed with, so new hashes would not match the old", KeyVariable).
			Hint("set it to the key that the capture began with; another key takes a new capture")
	}
	var err error
	key.sealer, err = cipher.NewGCMWithRandomNonce(key.block("state"))
	return key, err
}

// derive makes a key for one purpose. A plain HMAC would not do: that is also the hash of a value which spells the purpose.
func (k *Key) derive(purpose string) []byte {
	derived, _ := hkdf.Key(sha256.New, k.secret, []byte("cdc"), purpose, sha256.Size) // it fails only for another length
	return derived
}

func (k *Key) block(purpose string) cipher.Block {
	block, _ := aes.NewCipher(k.derive(purpose)) // it fails only for another length
	return block
}

// check is stored, to tell this key from another.
func (k *Key) check() string { return hex.EncodeToString(k.derive("check")[:8]) }

// Seal encrypts what a source stores. Nil stays nil.
func (k *Key) Seal(plain []byte) []byte {
	if k == nil || plain == nil {
		return plain
	}
	return k.sealer.Seal([]byte(sealedPrefix), nil, plain, nil)
}

// IsSealed reports whether Seal has encrypted what is stored.
func IsSealed(stored []byte) bool { return bytes.HasPrefix(stored, []byte(sealedPrefix)) }

// Unseal undoes Seal. What was stored before the capture had a key comes back as it is.
func (k *Key) Unseal(stored []byte) ([]byte, error) {
	switch {
	case !IsSealed(stored):
		return stored, nil
	case k == nil:
		return nil, errors.New("it is encrypted, and the capture knows of no key")
	}
	return k.sealer.Open(nil, nil, stored[len(sealedPrefix):], nil)
}

// Concealer encrypts the keys of rows so that they can still be looked up: the same text always gives the same bytes.
// Those are the text's HMAC, and then the text in counter mode from that. It is for one goroutine.
type Concealer struct {
	mac   hash.Hash
	block cipher.Block
}

// NewConcealer must not be called on nil.
func (k *Key) NewConcealer() *Concealer {
	return &Concealer{hmac.New(sha256.New, k.derive("row key check")), k.block("row key")}
}

// Conceal returns new bytes.
func (c *Concealer) Conceal(text []byte) []byte {
	c.mac.Reset()
	c.mac.Write(text)
	concealed := append(c.mac.Sum(make([]byte, 0, sha256.Size+len(text)))[:aes.BlockSize], text...)
	cipher.NewCTR(c.block, concealed[:aes.BlockSize]).XORKeyStream(concealed[aes.BlockSize:], text)
	return concealed
}

// Reveal undoes Conceal, into new bytes. It trusts its caller's checksum.
func (c *Concealer) Reveal(concealed []byte) (text []byte, ok bool) {
	if len(concealed) < aes.BlockSize {
		return nil, false
	}
	text = make([]byte, len(concealed)-aes.BlockSize)
	cipher.NewCTR(c.block, concealed[:aes.BlockSize]).XORKeyStream(text, concealed[aes.BlockSize:])
	return text, true
}

package webpush

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/synchint/synchint/providers"
)

const (
	saltBytes  = 16
	recordSize = 4096
	// record is the hint and the delimiter that marks the last record.
	record = providers.HintJSON + "\x02"
	// bodyBytes is the salt, record size, key length, key, record and GCM tag.
	bodyBytes = saltBytes + 4 + 1 + 65 + len(record) + 16
)

// encryptHint returns a request body, under a key and salt used for this message alone.
func (s subscription) encryptHint() ([]byte, error) {
	ours, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	var salt [saltBytes]byte
	_, _ = rand.Read(salt[:]) // never fails
	return s.encrypt(ours, salt[:])
}

// encrypt follows RFC 8291 section 3.4.
func (s subscription) encrypt(ours *ecdh.PrivateKey, salt []byte) ([]byte, error) {
	shared, err := ours.ECDH(s.key)
	if err != nil {
		return nil, err
	}
	public := ours.PublicKey().Bytes()
	material, materialErr := hkdf.Key(sha256.New, shared, s.auth, "WebPush: info\x00"+string(s.key.Bytes())+string(public), 32)
	secret, secretErr := hkdf.Extract(sha256.New, material, salt)
	key, keyErr := hkdf.Expand(sha256.New, secret, "Content-Encoding: aes128gcm\x00", 16)
	nonce, nonceErr := hkdf.Expand(sha256.New, secret, "Content-Encoding: nonce\x00", 12)
	block, blockErr := aes.NewCipher(key)
	if err := errors.Join(materialErr, secretErr, keyErr, nonceErr, blockErr); err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	body := append(make([]byte, 0, bodyBytes), salt...)
	body = binary.BigEndian.AppendUint32(body, recordSize)
	body = append(append(body, byte(len(public))), public...)
	return gcm.Seal(body, nonce, []byte(record), nil), nil
}

package archive

import "time"

// Header is an encoded light block of the present chain. A restart from an export removes all.
type Header struct {
	Height         int64
	Time           time.Time
	SignedHeader   []byte
	ValidatorsHash []byte
	ValidatorSet   []byte
}

// AddHeader keeps a light block. Each validator set is stored once.
func (tx *Tx) AddHeader(h *Header) error {
	if _, err := tx.exec("INSERT INTO validator_sets VALUES (?, ?) ON CONFLICT DO NOTHING", h.ValidatorsHash, h.ValidatorSet); err != nil {
		return err
	}
	_, err := tx.exec("INSERT INTO headers VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", h.Height, h.Time.UnixNano(), h.ValidatorsHash, h.SignedHeader)
	return err
}

// Header returns the light block at a height, or nil if it is not kept.
func (tx *Tx) Header(height int64) (*Header, error) {
	h := &Header{Height: height}
	var unixNano int64
	ok, err := found(tx.queryRow("SELECT unix_nano, signed_header, hash, validator_set FROM headers JOIN validator_sets ON validators = hash WHERE height = ?", height).
		Scan(&unixNano, &h.SignedHeader, &h.ValidatorsHash, &h.ValidatorSet))
	if !ok {
		return nil, err
	}
	h.Time = time.Unix(0, unixNano)
	return h, nil
}

// NewestHeader returns the height of the newest light block that is kept, or 0.
func (tx *Tx) NewestHeader() (height int64, err error) {
	err = tx.queryRow("SELECT COALESCE(MAX(height), 0) FROM headers").Scan(&height)
	return height, err
}

// PruneHeaders removes the light blocks from before a time, apart from the newest and that at one height.
func (tx *Tx) PruneHeaders(before time.Time, keep int64) error {
	removed, err := tx.exec(`DELETE FROM headers WHERE height <> ? AND height < COALESCE(
		(SELECT height FROM headers WHERE unix_nano >= ? ORDER BY height LIMIT 1), (SELECT MAX(height) FROM headers))`, keep, before.UnixNano())
	if err == nil && removed > 0 {
		_, err = tx.exec("DELETE FROM validator_sets WHERE hash NOT IN (SELECT DISTINCT validators FROM headers)")
	}
	return err
}

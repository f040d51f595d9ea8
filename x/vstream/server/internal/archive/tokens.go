package archive

// Token is what is stored of a named token: never the token itself.
type Token struct {
	Hash        []byte
	Description []byte // as JSON
}

func (t *Token) columns() []any { return []any{&t.Hash, &t.Description} }

// Tokens returns all tokens, by name.
func (tx *Tx) Tokens() ([]Token, error) {
	return collect(tx, (*Token).columns, "SELECT hash, description FROM tokens ORDER BY name")
}

// Token returns the description of the token with a hash, or nil.
func (tx *Tx) Token(hash []byte) (description []byte, err error) {
	_, err = found(tx.queryRow("SELECT description FROM tokens WHERE hash = ?", hash).Scan(&description))
	return description, err
}

// AddToken stores a token, unless its name is taken.
func (tx *Tx) AddToken(name string, t Token) (added bool, err error) {
	rows, err := tx.exec("INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING", name, t.Hash, string(t.Description))
	return rows > 0, err
}

// DeleteToken removes a token and returns it, if there is one of that name.
func (tx *Tx) DeleteToken(name string) (t Token, deleted bool, err error) {
	deleted, err = found(tx.queryRow("DELETE FROM tokens WHERE name = ? RETURNING hash, description", name).Scan(t.columns()...))
	return t, deleted, err
}

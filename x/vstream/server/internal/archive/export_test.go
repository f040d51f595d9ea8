package archive

// Exec lets tests write what the archive never would.
func (tx *Tx) Exec(query string, args ...any) (int64, error) { return tx.exec(query, args...) }

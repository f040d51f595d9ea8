package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

const (
	maxTokens = 1000
	// secretPrefix lets people and secret scanners tell what a token is.
	secretPrefix = "vst_"
	// pollInterval is how soon a connection ends whose token was revoked on another server.
	pollInterval = time.Second
)

// Keeper keeps the tokens of an archive. It is safe for concurrent use.
type Keeper struct {
	archive  *archive.Archive
	operator string // its token's hash

	mutex sync.Mutex
	used  map[string]*Grant // the named tokens that were shown to this server, by hash
}

// NewKeeper returns a keeper that also knows the operator's token. The caller must call [Keeper.Run].
func NewKeeper(a *archive.Archive, operatorToken string) *Keeper {
	return &Keeper{archive: a, operator: hashOf(operatorToken), used: map[string]*Grant{}}
}

// Authenticate returns what a token allows, or nil if it is unknown.
func (k *Keeper) Authenticate(ctx context.Context, secret string) (*Grant, error) {
	h := hashOf(secret)
	if secret == "" {
		return nil, nil
	} else if subtle.ConstantTimeCompare([]byte(h), []byte(k.operator)) == 1 {
		return Operator, nil
	}
	description, err := archive.Read(ctx, k.archive, func(tx *archive.Tx) ([]byte, error) { return tx.Token([]byte(h)) })
	if description == nil || err != nil {
		return nil, err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.used[h] == nil {
		grant := &Grant{revoked: make(chan struct{})}
		if err := json.Unmarshal(description, &grant.Token); err != nil {
			return nil, err
		}
		k.used[h] = grant
	}
	return k.used[h], nil
}

// MaySeeAll reports whether a caller may learn of every listener: the operator always, and
// anybody else only while there is no named token with a scope to keep.
func (k *Keeper) MaySeeAll(ctx context.Context, secret string) bool {
	if grant, _ := k.Authenticate(ctx, secret); grant == Operator { // An error is no right.
		return true
	}
	stored, err := archive.Read(ctx, k.archive, (*archive.Tx).Tokens)
	return err == nil && len(stored) == 0
}

// Run notices what other servers revoke, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for retry.Sleep(ctx, pollInterval) == nil {
		k.mutex.Lock()
		gone := maps.Clone(k.used)
		k.mutex.Unlock()
		if len(gone) == 0 {
			continue
		}
		stored, err := archive.Read(ctx, k.archive, (*archive.Tx).Tokens)
		if err != nil {
			continue // Without its database the server delivers nothing.
		}
		for _, token := range stored {
			delete(gone, string(token.Hash))
		}
		for hash := range gone {
			k.end(hash)
		}
	}
}

// Create makes a token, and returns it with its secret.
func (k *Keeper) Create(ctx context.Context, token listener.Token) (listener.Token, error) {
	if err := check(token); err != nil {
		return listener.Token{}, err
	}
	token.CreatedAt = time.Now().UTC().Truncate(time.Second)
	description, _ := json.Marshal(token) // Strings and the present time always encode.
	token.Secret = secretPrefix + rand.Text()
	return token, k.archive.Update(ctx, func(tx *archive.Tx) error {
		if err := tx.Lock(); err != nil { // one creation at a time, on all servers
			return err
		}
		if all, err := tx.Tokens(); err != nil {
			return err
		} else if len(all) >= maxTokens {
			return jsonrpc.Refuse(listener.ErrLimit, "the archive has its limit of %d tokens; revoke one", maxTokens)
		}
		added, err := tx.AddToken(token.Name, archive.Token{Hash: []byte(hashOf(token.Secret)), Description: description})
		if err == nil && !added {
			err = jsonrpc.Refuse(listener.ErrConflict, "a token named %q exists already; revoke it, or choose another name", token.Name)
		}
		return err
	})
}

func check(token listener.Token) error {
	if err := CheckName("name", token.Name); err != nil {
		return err
	}
	if token.Role != listener.RoleConsume && token.Role != listener.RoleManage {
		return jsonrpc.Refuse(listener.ErrInvalid, "role must be %s or %s, not %.40q", listener.RoleManage, listener.RoleConsume, token.Role)
	}
	if len(token.Prefixes) > 0 {
		if _, err := filter.CompileStrict(filter.Filter{Prefixes: token.Prefixes}); err != nil {
			return jsonrpc.Refuse(listener.ErrInvalid, "prefixes must be those of a filter: %v", err)
		}
	}
	if token.Listeners != "" {
		return CheckName("listeners, the start of their names,", token.Listeners)
	}
	return nil
}

// List returns all named tokens, without their secrets.
func (k *Keeper) List(ctx context.Context) ([]listener.Token, error) {
	stored, err := archive.Read(ctx, k.archive, (*archive.Tx).Tokens)
	tokens := make([]listener.Token, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		err = json.Unmarshal(stored[i].Description, &tokens[i])
	}
	return tokens, err
}

// Revoke removes a token.
func (k *Keeper) Revoke(ctx context.Context, name string) (token listener.Token, err error) {
	if err := CheckName("name", name); err != nil {
		return token, err
	}
	var stored archive.Token
	err = k.archive.Update(ctx, func(tx *archive.Tx) (err error) {
		var deleted bool
		if stored, deleted, err = tx.DeleteToken(name); err == nil && !deleted {
			err = jsonrpc.Refuse(listener.ErrNotFound, "there is no token named %q", name)
		}
		return err
	})
	if err != nil {
		return token, err
	}
	k.end(string(stored.Hash))
	err = json.Unmarshal(stored.Description, &token)
	return token, err
}

func (k *Keeper) end(hash string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if grant := k.used[hash]; grant != nil {
		close(grant.revoked)
		delete(k.used, hash)
	}
}

// hashOf needs no salt or stretching, since a named token has 128 random bits.
func hashOf(secret string) string {
	hash := sha256.Sum256([]byte(secret))
	return string(hash[:])
}

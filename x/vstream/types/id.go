package types

import "strings"

// MaxIDBytes is the length limit of a stream ID, namespace included.
const MaxIDBytes = 255

// ValidateID checks that id is "namespace/name": two or more segments of
// [A-Za-z0-9._-] joined by slashes, none of them empty, "." or "..".
func ValidateID(id string) error {
	if err := validateCharacters(id); err != nil {
		return err
	}
	if !strings.Contains(id, "/") {
		return wrapf(ErrInvalidID, "%q is not of the form namespace/name", id)
	}
	return validateSegments(id, id)
}

// ValidatePrefix checks that some valid ID starts with prefix. All start with the empty one.
func ValidatePrefix(prefix string) error {
	if err := validateCharacters(prefix); err != nil {
		return err
	}
	if end := strings.LastIndexByte(prefix, '/'); end >= 0 {
		return validateSegments(prefix[:end], prefix)
	}
	return nil
}

func validateCharacters(id string) error {
	if len(id) > MaxIDBytes {
		return wrapf(ErrInvalidID, "it has %d bytes, and the limit is %d", len(id), MaxIDBytes)
	}
	for _, c := range id {
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', 'A' <= c && c <= 'Z':
		case c == '/', c == '.', c == '_', c == '-':
		default:
			return wrapf(ErrInvalidID, "%q contains %q; use only A-Z a-z 0-9 . _ - and /", id, c)
		}
	}
	return nil
}

func validateSegments(segments, id string) error {
	for segment := range strings.SplitSeq(segments, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return wrapf(ErrInvalidID, `%q has an empty, "." or ".." segment`, id)
		}
	}
	return nil
}

package faultproxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// Control returns a handler through which other programs switch faults. Serve it
// on loopback only: it has no authentication.
//
//	GET    /faults         the names of all faults
//	POST   /faults         switch one on; the body is a [Fault] as JSON
//	DELETE /faults         switch all off
//	DELETE /faults/{name}  switch one off
//	GET    /counts         the [Counts] as JSON
//	DELETE /counts         set them to zero
func (p *Proxy) Control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /faults", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, Names()) })
	mux.HandleFunc("POST /faults", func(w http.ResponseWriter, r *http.Request) {
		var f Fault
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&f)
		if err == nil {
			err = p.set([]Fault{f})
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	mux.HandleFunc("DELETE /faults", func(http.ResponseWriter, *http.Request) { p.Clear() })
	mux.HandleFunc("DELETE /faults/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := Name(r.PathValue("name"))
		if !slices.Contains(Names(), name) {
			http.Error(w, fmt.Sprintf("no fault is named %q", name), http.StatusNotFound)
			return
		}
		p.Clear(name)
	})
	mux.HandleFunc("GET /counts", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, p.Counts()) })
	mux.HandleFunc("DELETE /counts", func(http.ResponseWriter, *http.Request) { p.ResetCounts() })
	return mux
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
}

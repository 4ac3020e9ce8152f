package http

import "serac/internal/input/connector"

const KeptKeys, KeySize, MaxBody, MaxBodyLines = keptKeys, keySize, maxBody, maxBodyLines

func locked(r connector.Reader, use func(*reader)) {
	r.(*reader).Lock()
	defer r.(*reader).Unlock()
	use(r.(*reader))
}

// Backlog counts the callers that wait for a commit, and the bytes of bodies.
func Backlog(r connector.Reader) (waiting, held int) {
	locked(r, func(r *reader) { waiting, held = r.waiting, r.held })
	return waiting, held
}

// Queued counts the requests that are in no batch yet.
func Queued(r connector.Reader) (posts int) {
	locked(r, func(r *reader) { posts = len(r.queued) })
	return posts
}

// LeaveRoom takes all of the memory for bodies but so many bytes.
func LeaveRoom(r connector.Reader, bytes int) {
	locked(r, func(r *reader) { r.held = maxHeld - bytes })
}

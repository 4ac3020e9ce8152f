package rest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"serac/internal/storage/s3"
	"serac/internal/table/catalog"
	"serac/internal/table/filestore"
)

// vendedStorage reaches a table's files with the settings and keys that the catalog
// gave with it. It asks again before the keys expire, since a job or a compaction
// can hold one version for longer than they last.
func (c *restCatalog) vendedStorage(id catalog.Ident, settings map[string]string, answer restVersion) filestore.Remote {
	var mu sync.Mutex
	received := time.Now()
	return func(ctx context.Context, path string) (*s3.Store, error) {
		mu.Lock()
		defer mu.Unlock()
		properties, vended := c.storageProperties(settings, answer, path)
		if vended && time.Since(received) > keyLife(properties, received)/2 {
			// The old keys may still work, and a staged table cannot be loaded.
			if newer, err := c.fetch(ctx, id); err == nil {
				answer = restVersion{Config: newer.Config, Credentials: newer.Credentials}
				properties, _ = c.storageProperties(settings, answer, path)
				received = time.Now()
			}
		}
		remote, err := c.stores.get(properties)
		if err != nil {
			return nil, err
		}
		return remote(ctx, path)
	}
}

// keyLife is how long keys last from when they were received. Amazon's last at least 15 minutes.
func keyLife(properties map[string]string, received time.Time) time.Duration {
	if ms, err := strconv.ParseInt(properties["s3.session-token-expires-at-ms"], 10, 64); err == nil {
		return time.UnixMilli(ms).Sub(received)
	}
	return 15 * time.Minute
}

// storageProperties takes from the server only where the store is and the keys to it.
// A profile or this machine's role is the user's to offer.
func (c *restCatalog) storageProperties(
	settings map[string]string, answer restVersion, path string,
) (properties map[string]string, vended bool) {
	var best map[string]string
	longest := -1
	for _, credential := range answer.Credentials {
		if strings.HasPrefix(path, credential.Prefix) && len(credential.Prefix) > longest {
			best, longest = credential.Config, len(credential.Prefix)
		}
	}
	properties = maps.Clone(c.properties)
	for _, layer := range []map[string]string{settings, answer.Config, best} {
		if layer["s3.access-key-id"] != "" {
			delete(properties, "s3.session-token") // it belongs to the keys that these replace
		}
		for key, value := range layer {
			if strings.HasPrefix(key, "s3.") && key != "s3.profile-name" || key == "client.region" {
				properties[key] = value
			}
		}
	}
	return properties, answer.Config["s3.access-key-id"] != "" || best != nil
}

// storeCache lets tables with the same settings share connections.
type storeCache struct {
	mu     sync.Mutex
	recent []cachedStore
}

type cachedStore struct {
	properties map[string]string
	remote     filestore.Remote
}

func (c *storeCache) get(properties map[string]string) (filestore.Remote, error) {
	const limit = 32
	known := s3.Properties()
	maps.DeleteFunc(properties, func(key, _ string) bool { return !slices.Contains(known, key) })
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cached := range c.recent {
		if maps.Equal(cached.properties, properties) {
			return cached.remote, nil
		}
	}
	remote, err := filestore.NewRemote(properties)
	if err == nil {
		c.recent = append(c.recent[max(0, len(c.recent)-limit+1):], cachedStore{properties, remote})
	}
	return remote, err
}

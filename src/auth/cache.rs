//! Caches verified tokens, so that a repeated token costs one digest.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use super::Caller;
use crate::crypto::Sha256Digest;
use crate::time::Time;

const MAX_TOKENS: NonZeroUsize = NonZeroUsize::new(2_000).unwrap();
/// An older token is verified again, in case the provider has withdrawn its key.
const TOKEN_TTL: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub(crate) struct TokenCache(Mutex<LruCache<Sha256Digest, CachedCaller>>);

#[derive(Debug)]
struct CachedCaller {
    caller: Arc<Caller>,
    expires_at: Time,
}

impl TokenCache {
    pub(crate) fn get(&self, token_digest: Sha256Digest, now: Time) -> Option<Arc<Caller>> {
        let mut cache = self.0.lock();
        let cached = cache.get(&token_digest)?;
        (now < cached.expires_at).then(|| Arc::clone(&cached.caller))
    }

    pub(crate) fn insert(
        &self,
        token_digest: Sha256Digest,
        caller: Caller,
        now: Time,
    ) -> Arc<Caller> {
        let max_expiry = now.saturating_add(TOKEN_TTL);
        let expires_at =
            caller.claims.expires_at.map_or(max_expiry, |expiry| expiry.min(max_expiry));
        let caller = Arc::new(caller);
        self.0.lock().put(token_digest, CachedCaller { caller: Arc::clone(&caller), expires_at });
        caller
    }
}

impl Default for TokenCache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_TOKENS)))
    }
}

/// These run in process, because neither an eviction nor a leak is visible on the wire.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalog;
    use crate::config::Config;

    const CONFIG: &str = r#"{
        "principals": [{"id": "agent", "kind": "agent", "orgId": "org"}],
        "projects": {"docs": {}}
    }"#;
    const NOW: Time = Time(jiff::Timestamp::UNIX_EPOCH);

    fn build_catalog() -> Arc<Catalog> {
        let config = Config::from_json(CONFIG, "").unwrap();
        Arc::new(Catalog::new(Arc::new(config), &[]).unwrap())
    }

    fn build_caller(catalog: &Arc<Catalog>) -> Caller {
        Caller::new(catalog, catalog.config.settings.find_principal("agent").unwrap())
    }

    fn hash_token(index: usize) -> Sha256Digest {
        Sha256Digest::hash_bytes(index.to_string())
    }

    #[test]
    fn a_full_cache_evicts_only_the_least_recently_used_token() {
        let catalog = build_catalog();
        let cache = TokenCache::default();
        let capacity = MAX_TOKENS.get();
        for index in 0..capacity {
            cache.insert(hash_token(index), build_caller(&catalog), NOW);
        }
        cache.get(hash_token(0), NOW).unwrap();
        cache.insert(hash_token(capacity), build_caller(&catalog), NOW);

        let evicted = (0..=capacity).filter(|&index| cache.get(hash_token(index), NOW).is_none());
        assert_eq!(evicted.collect::<Vec<_>>(), [1]);
    }

    #[test]
    fn a_cached_token_expires_after_the_ttl() {
        let cache = TokenCache::default();
        cache.insert(hash_token(0), build_caller(&build_catalog()), NOW);

        assert!(cache.get(hash_token(0), NOW.saturating_add(TOKEN_TTL / 2)).is_some());
        assert!(cache.get(hash_token(0), NOW.saturating_add(TOKEN_TTL)).is_none());
    }

    #[test]
    fn dropping_the_cache_releases_the_catalog() {
        let catalog = build_catalog();
        let cache = TokenCache::default();
        cache
            .insert(hash_token(0), build_caller(&catalog), NOW)
            .scope_to_endpoint(Some("docs"))
            .unwrap();
        assert_eq!(Arc::strong_count(&catalog), 3);

        drop(cache);
        assert_eq!(Arc::strong_count(&catalog), 1);
    }
}

//! Expiring counters. Only the store's clock is read, so an instance's clock skew has no effect.

use std::time::Duration;

use super::{ReadOnlyStore, StoreError, Stored, Tenant};

/// A statement may read the clock slightly before a commit whose row it sees.
const CLOCK_TOLERANCE_MILLIS: i64 = 1_000;

const READ: &str = "
    SELECT id, expires - gmcp.clock(), amount, '' FROM gmcp.items
    WHERE org = $1 AND kind = $2 AND id = $3 AND expires > gmcp.clock()";
const CORRECT_EXPIRY: &str = "
    UPDATE gmcp.items
    SET expires = gmcp.clock() + CASE WHEN expires > gmcp.clock() + $6 THEN 0 ELSE $4 END
    WHERE org = $1 AND kind = $2 AND id = $3 AND expires > gmcp.clock() + $5";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    pub(crate) amount: i64,
    pub(crate) ttl_millis: i64,
}

impl ReadOnlyStore {
    /// Returns the amount that [`Tenant::read_counter`] would, without correcting the expiry.
    pub(crate) async fn peek_counter<T: Stored>(
        self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<Counter>, StoreError> {
        let counter = self.query_counter::<T>(id).await?;
        Ok(counter.filter(|counter| counter.ttl_millis <= get_reset_threshold_millis(lifetime)))
    }

    async fn query_counter<T: Stored>(self, id: &str) -> Result<Option<Counter>, StoreError> {
        let columns = self.query(READ, [T::KIND.into(), id.into()]).await?.pop();
        Ok(columns.map(|(_, ttl_millis, amount, _)| Counter { amount, ttl_millis }))
    }
}

impl Tenant {
    /// Reads a counter that was written with a TTL of `lifetime`. A longer TTL means that the
    /// store's clock was set back, so the expiry is corrected first.
    pub(crate) async fn read_counter<T: Stored>(
        self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<Counter>, StoreError> {
        let lifetime_millis = to_millis(lifetime);
        let max_ttl_millis = lifetime_millis.saturating_add(CLOCK_TOLERANCE_MILLIS);
        let counter = self.query_counter::<T>(id).await?;
        if counter.is_none_or(|counter| counter.ttl_millis <= max_ttl_millis) {
            return Ok(counter);
        }
        let params = [
            T::KIND.into(),
            id.into(),
            lifetime_millis.into(),
            max_ttl_millis.into(),
            get_reset_threshold_millis(lifetime).into(),
        ];
        self.execute(CORRECT_EXPIRY, params).await?;
        self.query_counter::<T>(id).await
    }
}

/// A counter with a longer TTL starts more than one `lifetime` in the future, and is reset. A
/// smaller clock step only shortens the TTL, so that it cannot reset the amount.
fn get_reset_threshold_millis(lifetime: Duration) -> i64 {
    to_millis(lifetime).saturating_mul(2)
}

fn to_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::store::{Commit, Store, Write};
    use crate::time::Clock;

    const LIFETIME: Duration = Duration::from_mins(1);

    #[derive(Serialize, Deserialize)]
    struct Window;

    impl Stored for Window {
        const KIND: &'static str = "window";
    }

    /// A TTL above `LIFETIME` is what a counter has after the clock was set back.
    #[tokio::test]
    async fn peek_and_read_agree_after_the_clock_is_set_back() {
        let directory = tempfile::tempdir().unwrap();
        let store =
            Store::new_sqlite(directory.path().join("test.db"), Clock(|| Timestamp::UNIX_EPOCH));
        let tenant = Box::leak(Box::new(store)).get_tenant("org");

        for (ttl_millis, expected_amount) in
            [(60_000, Some(7)), (120_000, Some(7)), (120_001, None)]
        {
            let id = ttl_millis.to_string();
            let write =
                Write::add::<Window>(&id, 7, 0..=10).with_ttl(Duration::from_millis(ttl_millis));
            tenant.commit(Commit { writes: vec![write], ..Commit::default() }).await.unwrap();

            let peeked = tenant.as_read_only().peek_counter::<Window>(&id, LIFETIME).await.unwrap();
            let corrected = tenant.read_counter::<Window>(&id, LIFETIME).await.unwrap();
            assert_eq!(peeked.map(|counter| counter.amount), expected_amount);
            assert_eq!(corrected.map(|counter| counter.amount), expected_amount);
            assert!(corrected.is_none_or(|counter| counter.ttl_millis == 60_000));
        }
    }
}

//! Cursor-based pagination of filtered lists.

use super::{ReadOnlyStore, Row, StoreError, Stored};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1_000;
/// Bounds the latency of a selective filter, which gets a short page with a cursor.
const MAX_BATCHES: usize = 50;

#[derive(Debug)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    pub(crate) next_cursor: Option<String>,
}

/// A filter's result for one row.
#[derive(Debug)]
pub(crate) enum PageAction<T> {
    Take(T),
    Skip,
    /// The row matches but does not fit, so the next page starts with it.
    Full,
    /// No later row can match.
    Stop,
}

impl<T> PageAction<T> {
    pub(crate) fn take_if(is_match: bool, item: T) -> Self {
        if is_match { Self::Take(item) } else { Self::Skip }
    }
}

impl<T> Page<T> {
    /// `read_batch` returns at most `batch_size` values, with their ids, that follow the given id.
    pub(crate) async fn collect_page<
        V,
        F: Future<Output = Result<Vec<(String, V)>, StoreError>>,
    >(
        cursor: Option<String>,
        limit: Option<usize>,
        batch_size: i64,
        read_batch: impl Fn(String) -> F,
        mut filter: impl FnMut(V) -> PageAction<T>,
    ) -> Result<Self, StoreError> {
        let mut cursor = cursor.unwrap_or_default();
        let limit = limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
        let mut items = Vec::new();
        for _ in 0..MAX_BATCHES {
            let values = read_batch(cursor.clone()).await?;
            let is_last_batch = i64::try_from(values.len()) != Ok(batch_size);
            for (id, value) in values {
                match filter(value) {
                    PageAction::Take(item) if items.len() < limit => items.push(item),
                    PageAction::Take(_) | PageAction::Full => {
                        return Ok(Self { items, next_cursor: Some(cursor) });
                    }
                    PageAction::Skip => {}
                    PageAction::Stop => return Ok(Self { items, next_cursor: None }),
                }
                cursor = id;
            }
            if is_last_batch {
                return Ok(Self { items, next_cursor: None });
            }
        }
        Ok(Self { items, next_cursor: Some(cursor) })
    }
}

impl ReadOnlyStore {
    /// Reads one page of the rows of kind `S`, in id order.
    pub(crate) async fn read_page<S: Stored, T>(
        self,
        cursor: Option<String>,
        limit: Option<usize>,
        filter: impl Fn(Row<S>) -> PageAction<T>,
    ) -> Result<Page<T>, StoreError> {
        let read_batch = |after_id: String| async move {
            let rows = self.list::<S>(&after_id, S::BATCH_SIZE).await?;
            Ok(rows.into_iter().map(|row| (row.id.clone(), row)).collect())
        };
        Page::collect_page(cursor, limit, S::BATCH_SIZE, read_batch, filter).await
    }
}

//! Waits for the first of two things. Ties always go the same way, so that a seed replays.

use std::pin::pin;
use std::time::Duration;

use bobbin_storage::env::Env;
use futures_util::future::select;

/// The output of whichever ends first, `preferred` if both have. The other is dropped.
pub async fn either<T>(preferred: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    select(pin!(preferred), pin!(other)).await.factor_first().0
}

/// The output of `work`, unless `limit` passes first.
pub async fn within<T>(env: &Env, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expired = async {
        env.runtime.sleep(limit).await;
        None
    };
    either(async { Some(work.await) }, expired).await
}

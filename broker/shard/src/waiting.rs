//! Waits for the first of two things. Ties always go the same way, so that a seed replays.
//!
//! These are no `async fn`s, which would hold each argument twice: nested a few deep, that makes futures of megabytes.

use std::time::Duration;

use bobbin_storage::env::Env;
use futures_util::FutureExt;

/// The output of whichever ends first, `preferred` if both have. The other is dropped with this future.
pub fn either<T>(preferred: impl Future<Output = T>, other: impl Future<Output = T>) -> impl Future<Output = T> {
    futures_lite::future::or(preferred, other)
}

/// The output of `work`, unless `limit` passes first. Work that is already done costs no timer.
pub fn within<T>(env: &Env, limit: Duration, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    either(work.map(Some), async move {
        env.runtime.sleep(limit).await;
        None
    })
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use bobbin_storage::sim::Sim;

    use super::*;

    #[test]
    fn nested_waits_hold_their_work_once() {
        let sim = Sim::new(0);
        let (env, limit) = (sim.process(&sim.disk()).env(), Duration::from_secs(1));
        let nested = within(&env, limit, within(&env, limit, ready([7_u8; 4096])));
        assert!(size_of_val(&nested) < 2 * 4096, "{} bytes", size_of_val(&nested));
        assert_eq!(sim.block_on(nested), Some(Some([7; 4096])));
    }
}
